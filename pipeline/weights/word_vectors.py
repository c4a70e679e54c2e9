"""Word vectors by name, fetched as weights are, or from the user's file."""

import shutil
import zipfile
from pathlib import Path

from data.atomic import written_aside
from data.errors import InputError
from extractors.spec import Download
from pipeline.cache.files import WEIGHTS_FOLDER
from pipeline.weights.download import fetch

SOURCES = {
    # Google's own copy sits behind a Drive confirmation page, so this is gensim's.
    "word2vec": Download(
        url="https://github.com/piskvorky/gensim-data/releases/download/word2vec-google-news-300/"
        "word2vec-google-news-300.gz"
    ),
    "glove": Download(url="https://huggingface.co/stanfordnlp/glove/resolve/main/glove.6B.zip"),
}
MEMBERS = {"glove": "glove.6B.300d.txt"}
"""The file to take from an archive of several."""


def find_vectors(name_or_path: str, cache: Path) -> Path | None:
    """The file, if it is ready on this machine."""
    if name_or_path in SOURCES:
        path = cache / WEIGHTS_FOLDER / name_or_path / MEMBERS.get(name_or_path, SOURCES[name_or_path].file)
    else:
        path = Path(name_or_path).expanduser()
    return path if path.is_file() else None


def vector_file(name_or_path: str, cache: Path) -> Path:
    if found := find_vectors(name_or_path, cache):
        return found
    if name_or_path not in SOURCES:
        raise InputError(f"{name_or_path}: no such file. Give a file of word vectors, or {' or '.join(SOURCES)}.")
    fetched = fetch(
        SOURCES[name_or_path], cache / WEIGHTS_FOLDER / name_or_path, f"or give a path in place of {name_or_path}"
    )
    return _unpack(fetched, MEMBERS[name_or_path]) if name_or_path in MEMBERS else fetched


def _unpack(archive: Path, member: str) -> Path:
    path = archive.with_name(member)
    try:
        with (
            written_aside(path) as aside,
            zipfile.ZipFile(archive) as files,
            files.open(member) as packed,
            aside.open("wb") as unpacked,
        ):
            shutil.copyfileobj(packed, unpacked)
    except (zipfile.BadZipFile, KeyError) as error:
        raise InputError(f"{archive}: damaged, or without {member}. Delete it and run again.") from error
    return path
