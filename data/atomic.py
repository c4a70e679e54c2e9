"""Files that appear whole or not at all."""

import errno
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reelcap.data.errors import InputError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def writing(path: Path, alias: Path | None = None) -> Iterator[None]:
    """Make an OSError in the block name `path`, if it names `alias` or is a full disk's, which names no file."""
    try:
        yield
    except OSError as error:
        no_room = error.errno in (errno.EFBIG, errno.ENOSPC, errno.EDQUOT)
        names_alias = alias is not None and str(alias) in (str(error.filename), str(error.filename2))
        if names_alias or (no_room and not error.filename):
            error.filename = str(path)
        raise


@contextmanager
def written_aside(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary name beside `path`, and rename it to `path` if the block succeeds.

    What is not `durable` is quicker to write, and may be empty after a power cut.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        with writing(path, aside):
            yield aside
            if durable:
                with aside.open("rb+") as written:
                    os.fsync(written.fileno())
            aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


def nearest_existing(path: Path) -> Path:
    """The path itself, or else the last of its parents that is there."""
    return next(place for place in (path, *path.absolute().parents) if place.exists())


def require_folder(out: Path) -> None:
    """Refuse, before any long work, a folder for results that could not be made or written to."""
    nearest = nearest_existing(out)
    if not nearest.is_dir():
        raise InputError(f"{nearest}: is a file, where --out needs a folder.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest}: cannot be written to. Give another --out.")


def encoded(text: str) -> bytes:
    """`text` as UTF-8. A file name's bytes that are not UTF-8 become escapes, which JSON reads back as they were."""
    return text.encode("utf-8", "backslashreplace")


def write_text(path: Path, text: str) -> None:
    with written_aside(path) as aside:
        aside.write_bytes(encoded(text))


def json_bytes(value: object) -> bytes:
    return encoded(json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def write_json(path: Path, value: object) -> None:
    with written_aside(path) as aside:
        aside.write_bytes(json_bytes(value))
