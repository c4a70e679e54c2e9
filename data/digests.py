"""SHA-256 digests of files, remembered so that an unchanged file is read only once."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from reelcap.data.checksums import RECORD_ERRORS, verified, write_if_possible

FOLDER = "digests/v1"
CLOCK_TICK_SECONDS = 0.02
COARSE_TICK_SECONDS = 2
"""The clock's tick on file systems that keep whole seconds, or even ones as FAT does."""
FILES_BETWEEN_SAVES = 4096
_BLOCK_BYTES = 1 << 18

State = tuple[int, ...]
"""A file's `stamp` and its inode. Empty where there is no file."""


class Hashed(NamedTuple):
    """A file's content, and how to tell that the file still has it."""

    digest: str
    state: State
    """Empty if the file changed while it was hashed."""


def stamp(path: Path) -> list[int]:
    """A file's size, modification time and change time. They show a write even if the second is put back."""
    return list(_state(path.stat())[:-1])


def state_of(path: Path) -> State:
    """A file's `stamp` and inode, or an empty tuple if it is missing.

    Compare it only within one run, since some file systems number their inodes anew at each mount.
    """
    try:
        return _state(path.stat())
    except OSError:
        return ()


def _state(status: os.stat_result) -> State:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def file_digests(paths: Iterable[Path], cache: Path) -> dict[Path, str]:
    """The digest of each path, leaving out any that is not a readable file."""
    return {path: hashed.digest for path, hashed in hashed_files(paths, cache).items()}


def hashed_files(paths: Iterable[Path], cache: Path, read: bool = True) -> dict[Path, Hashed]:
    """The digest and state of each readable file. Files whose digest is not remembered are hashed only if `read`."""
    paths = list(paths)
    remembered = {folder: _RememberedDigests(folder, cache) for folder in {path.parent for path in paths}}
    hashes: dict[Path, Hashed] = {}
    unhashed: dict[Path, State] = {}
    for path in paths:
        state = state_of(path)
        if not state:
            continue
        if digest := remembered[path.parent].digest(path, state):
            hashes[path] = Hashed(digest, state)
        elif read:
            unhashed[path] = state
    hashes |= _hash_and_remember(unhashed, remembered)
    return {path: hashes[path] for path in paths if path in hashes}


class _RememberedDigests:
    """The digests of one folder's files. If their record is lost, damaged or overwritten, the files are read again."""

    def __init__(self, folder: Path, cache: Path) -> None:
        name = hashlib.sha256(os.fsencode(os.path.realpath(folder))).hexdigest()[:32]
        self._path = cache / FOLDER / f"{name}.json"
        self._files: dict[str, object] = {}
        with suppress(OSError, *RECORD_ERRORS):
            record = json.loads(self._path.read_bytes())
            is_format_1 = not isinstance(record.get("files"), dict)  # which is the bare table, with no checksum
            self._files = record if is_format_1 else verified(record)["files"]

    def digest(self, path: Path, state: State) -> str | None:
        """The digest that was remembered for the file in this state, if there is one."""
        match self._files.get(path.name):
            case [stamped, str(digest)] if stamped == _stamp_and_target(path, state):
                return digest
        return None

    def add(self, path: Path, hashed: Hashed) -> None:
        self._files[path.name] = [_stamp_and_target(path, hashed.state), hashed.digest]

    def save(self) -> None:
        write_if_possible(self._path, {"files": self._files})


def _hash_and_remember(
    states: Mapping[Path, State], remembered: Mapping[Path, _RememberedDigests]
) -> dict[Path, Hashed]:
    """Hash these files, and remember by folder the digests of those that are still in the given state."""
    _wait_for_clock_tick(states.values())
    paths = list(states)
    hashes = {}
    for start in range(0, len(paths), FILES_BETWEEN_SAVES):
        group = paths[start : start + FILES_BETWEEN_SAVES]
        with ThreadPoolExecutor(4) as readers:
            results = list(readers.map(hash_file, group))
        for path, hashed in zip(group, results, strict=True):
            if hashed and hashed.state == states[path]:
                remembered[path.parent].add(path, hashed)
                hashes[path] = hashed
            elif hashed:
                hashes[path] = Hashed(hashed.digest, state=())
        for folder in {path.parent for path in group}:
            remembered[folder].save()
    return hashes


def _stamp_and_target(path: Path, state: State) -> list[int | str]:
    """A file's stamp, and where it leads if it is a link, since files unpacked together can have the same stamp."""
    if path.is_symlink():
        return [*state[:-1], os.path.realpath(path)]
    return list(state[:-1])


def _wait_for_clock_tick(states: Iterable[State]) -> None:
    """Wait until any write to these files would give them another change time."""
    change_times_ns = [ctime_ns for _, _, ctime_ns, _ in states]
    if not change_times_ns:
        return
    last_whole_second = max((time_ns for time_ns in change_times_ns if time_ns % 10**9 == 0), default=0) / 1e9
    until_coarse_tick = max(0, last_whole_second + COARSE_TICK_SECONDS - time.time())
    time.sleep(CLOCK_TICK_SECONDS + min(until_coarse_tick, COARSE_TICK_SECONDS))


def file_digest(path: Path) -> str | None:
    """A file's digest, read now whatever is remembered. None for what is not a readable file."""
    hashed = hash_file(path)
    return hashed.digest if hashed else None


def hash_file(path: Path, tick: Callable[[], None] = lambda: None) -> Hashed | None:
    """Read a file for its digest and state, calling `tick` after each block. None for what is not a readable file.

    The state is that of the file that was opened, wherever its path leads by now.
    """
    with suppress(OSError):
        if path.is_file():  # opening a named pipe would wait for ever
            with path.open("rb", buffering=0) as file:
                before = _state(os.fstat(file.fileno()))
                digest = hashlib.sha256()
                while block := file.read(_BLOCK_BYTES):
                    digest.update(block)
                    tick()
                after = _state(os.fstat(file.fileno()))
                return Hashed(digest.hexdigest(), before if before == after else ())
    return None
