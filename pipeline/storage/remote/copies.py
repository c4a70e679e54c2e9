"""Copies in the cache of small remote files, such as captions and models. An unchanged file is downloaded once."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from reelcap.data.addresses import Address, RemoteFile
from reelcap.data.atomic import PARTIAL_SUFFIX, written_aside
from reelcap.data.digests import stamp
from reelcap.data.errors import InputError
from reelcap.data.mirrors import mirror_path
from reelcap.pipeline.storage.remote import bucket
from reelcap.pipeline.storage.remote.bucket import RemoteFolder

_VERSIONS = "remote-versions"


def local_copy(file: RemoteFile, cache: Path) -> Path:
    """The cache's copy of a remote file, downloaded now unless it is of the listed version and untouched since."""
    path = mirror_path(file.address, cache)
    note = cache / _VERSIONS / hashlib.sha256(file.address.encode()).hexdigest()[:32]
    with suppress(OSError, ValueError):
        if note.read_text() == f"{file.version} {stamp(path)}":
            return path
    with written_aside(path, durable=False) as aside:
        bucket.download(file, aside)
    with written_aside(note, durable=False) as aside:
        aside.write_text(f"{file.version} {stamp(path)}")
    return path


def local_file(address: Address, cache: Path) -> Path:
    """The cache's copy of the file that is at an address now."""
    file = bucket.file_at(address)
    if not file:
        raise InputError(f"{address}: no such file.")
    return local_copy(file, cache)


def local_folder(folder: RemoteFolder, is_wanted: Callable[[str], bool], cache: Path, recursive: bool = True) -> Path:
    """The cache's copy of a remote folder, with the wanted files up to date, and none that the folder has lost."""
    root = mirror_path(folder.address, cache)
    for path in list(root.rglob("*") if recursive else root.glob("*")):
        if path.is_file() and path.suffix != PARTIAL_SUFFIX and path.relative_to(root).as_posix() not in folder.files:
            path.unlink(missing_ok=True)
    wanted = [file for name, file in folder.files.items() if is_wanted(name)]
    bucket.each(lambda file: local_copy(file, cache), wanted)
    return root


def add_empty_files(folder: RemoteFolder, root: Path) -> None:
    """Give the copy `root` of a remote folder an empty file for each that it lacks, for code that looks at names."""
    for name in folder.files:
        with suppress(OSError):  # it is there already, or its name is one that no local file can have
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).touch(exist_ok=False)
