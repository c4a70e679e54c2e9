"""Word vectors by name, fetched as weights are, or from the user's file."""

import shutil
import zipfile
from pathlib import Path

from reelcap.data.atomic import written_aside
from reelcap.data.errors import InputError
from reelcap.extractors.spec import Download, HubFiles
from reelcap.pipeline.storage.folders import WEIGHTS_FOLDER
from reelcap.pipeline.weights.download import fetch

SOURCES: dict[str, Download | HubFiles] = {
    # Google's own copy sits behind a Drive confirmation page, so this is gensim's.
    "word2vec": Download(
        url="https://github.com/piskvorky/gensim-data/releases/download/word2vec-google-news-300/"
        "word2vec-google-news-300.gz"
    ),
    "glove": HubFiles(repo="stanfordnlp/glove", checkpoints=("glove.6B.zip",)),
}
MEMBERS = {"glove": "glove.6B.300d.txt"}
"""The file to take from an archive of several."""
DOWNLOAD_BYTES = {"word2vec": 1_743_563_840, "glove": 862_182_613}
UNPACKED_BYTES = {"glove": 1_037_962_819}


def find_vectors(name_or_path: str, cache: Path) -> Path | None:
    """The file, if it is ready on this machine."""
    if source := SOURCES.get(name_or_path):
        file = source.file if isinstance(source, Download) else MEMBERS[name_or_path]
        path = cache / WEIGHTS_FOLDER / name_or_path / file
    else:
        path = Path(name_or_path).expanduser()
    return path if path.is_file() else None


def vector_file(name_or_path: str, cache: Path) -> Path:
    if found := find_vectors(name_or_path, cache):
        return found
    if name_or_path not in SOURCES:
        raise InputError(f"{name_or_path}: no such file. Give a file of word vectors, or {' or '.join(SOURCES)}.")
    source, folder = SOURCES[name_or_path], cache / WEIGHTS_FOLDER / name_or_path
    if isinstance(source, HubFiles) and (brought := folder / source.checkpoints[0]).is_file():
        return _unpack(brought, MEMBERS[name_or_path])
    fetched = fetch(source, folder, f"or give a path in place of {name_or_path}")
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
