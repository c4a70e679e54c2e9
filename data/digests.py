"""SHA-256 digests of files, remembered so that an unchanged file is read only once."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from reelcap.data.checksums import RECORD_ERRORS, verified, write_if_possible

FOLDER = "digests/v1"
CLOCK_TICK_SECONDS = 0.02
COARSE_TICK_SECONDS = 2
"""Of file systems that keep whole seconds, or even ones as FAT does."""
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
    """Changes whenever the file does, even if its modification time is put back."""
    return list(_state(path.stat())[:-1])


def state_of(path: Path) -> State:
    """To compare within one run. Some file systems number their inodes anew at each mount, so a `stamp` has none."""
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
    """As `file_digests`, for files that will be read later. Without `read`, only those remembered."""
    records: dict[Path, tuple[Path, dict]] = {}
    found: dict[Path, Hashed | None] = {}
    changed: dict[Path, State] = {}
    for path in paths:
        if (folder := path.parent) not in records:
            records[folder] = _record(folder, cache)
        now, known = state_of(path), records[folder][1].get(path.name)
        if now and isinstance(known, list) and len(known) == 2 and known[0] == _lasting(path, now):
            found[path] = Hashed(known[1], now)
        elif now and read:
            changed[path], found[path] = now, None
    _outwait(changed.values())
    for start in range(0, len(waiting := list(changed)), FILES_BETWEEN_SAVES):
        some = waiting[start : start + FILES_BETWEEN_SAVES]
        with ThreadPoolExecutor(4) as readers:
            found.update(zip(some, readers.map(hash_file, some), strict=True))
        for path in some:
            if (hashed := found[path]) and hashed.state == changed[path]:
                records[path.parent][1][path.name] = [_lasting(path, hashed.state), hashed.digest]
            elif hashed:
                found[path] = Hashed(hashed.digest, ())
        for record, known in (records[folder] for folder in {path.parent for path in some}):
            write_if_possible(record, {"files": known})
    return {path: hashed for path, hashed in found.items() if hashed}


def _lasting(path: Path, state: State) -> list[int | str]:
    """The stamp, and where a link leads, since files that were unpacked together can have the same stamp."""
    return [*state[:-1], *([os.path.realpath(path)] if path.is_symlink() else [])]


def _outwait(states: Iterable[State]) -> None:
    """Wait until any write to these files would give them another change time."""
    if times := [ctime_ns for _, _, ctime_ns, _ in states]:
        coarse = max((time_ns for time_ns in times if time_ns % 10**9 == 0), default=0) / 1e9
        time.sleep(CLOCK_TICK_SECONDS + min(max(0, coarse + COARSE_TICK_SECONDS - time.time()), COARSE_TICK_SECONDS))


def _record(folder: Path, cache: Path) -> tuple[Path, dict]:
    """One that is lost, damaged, or overwritten by another run only costs another read."""
    name = hashlib.sha256(os.fsencode(os.path.realpath(folder))).hexdigest()[:32]
    path, known = cache / FOLDER / f"{name}.json", {}
    with suppress(OSError, *RECORD_ERRORS):
        record = json.loads(path.read_bytes())
        known = verified(record)["files"] if isinstance(record.get("files"), dict) else record  # format 1 is bare
    return path, known


def file_digest(path: Path) -> str | None:
    """Read now, whatever is remembered. None for what is not a readable file."""
    return hashed.digest if (hashed := hash_file(path)) else None


def hash_file(path: Path, tick: Callable[[], None] = lambda: None) -> Hashed | None:
    """As `file_digest`. The state is that of the file that was opened, wherever its path leads by now."""
    with suppress(OSError):
        if path.is_file():  # opening a named pipe would wait for ever
            with path.open("rb", buffering=0) as file:
                digest, before = hashlib.sha256(), _state(os.fstat(file.fileno()))
                while block := file.read(_BLOCK_BYTES):
                    digest.update(block)
                    tick()
                return Hashed(digest.hexdigest(), before if before == _state(os.fstat(file.fileno())) else ())
    return None
