"""Word vectors by name, fetched as weights are, or from the user's file."""

import shutil
import zipfile
from pathlib import Path

from reelcap.data.atomic import written_aside
from reelcap.data.errors import InputError
from reelcap.extractors.spec import Download, HubFiles
from reelcap.pipeline.storage.folders import WEIGHTS_FOLDER
from reelcap.pipeline.weights.download import Source
from reelcap.pipeline.weights.record import Weights

SOURCES: dict[str, Source] = {
    # Google's own copy sits behind a Drive confirmation page, so this is gensim's.
    "word2vec": Download(
        url="https://github.com/piskvorky/gensim-data/releases/download/word2vec-google-news-300/"
        "word2vec-google-news-300.gz"
    ),
    "glove": HubFiles(repo="stanfordnlp/glove", checkpoints=("glove.6B.zip",)),
}
_MEMBERS = {"glove": "glove.6B.300d.txt"}
"""The file to take from an archive of several."""
_DOWNLOAD_BYTES = {"word2vec": 1_743_563_840, "glove": 862_182_613}
_UNPACKED_BYTES = {"glove": 1_037_962_819}


def vector_weights(name: str, cache: Path, setting: str = "words.vectors") -> Weights:
    """The file of the word vectors `name`: published ones, or else the user's at that path."""
    source = SOURCES.get(name)
    if source:
        location = cache / WEIGHTS_FOLDER / name
        file = location / (source.file if isinstance(source, Download) else _MEMBERS[name])
    else:
        location = file = Path(name).expanduser()

    def find() -> Path | None:
        if file.is_file():
            return file
        if not source:
            raise InputError(f"{name}: no such file. Give a file of word vectors, or {' or '.join(SOURCES)}.")
        return None

    return Weights(
        name=name,
        location=location,
        setting=setting,
        otherwise=f"or give a path in place of {name}",
        find=find,
        source=lambda: SOURCES[name],
        after_download=lambda download: _unpack(download, _MEMBERS[name]) if name in _MEMBERS else download,
        download_bytes=_DOWNLOAD_BYTES.get(name),
        unpacked_bytes=_UNPACKED_BYTES.get(name, 0),
    )


def vector_file(name: str, cache: Path) -> Path:
    """The file of the word vectors of this name or path, downloaded first if this machine lacks it."""
    return vector_weights(name, cache).obtain()


def _unpack(archive: Path, member: str) -> Path:
    """Write one file of a zip archive beside it, and give its path."""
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
