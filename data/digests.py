"""SHA-256 digests of files, remembered so that an unchanged file is read only once."""

import hashlib
import json
import os
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from data.checksums import RECORD_ERRORS, verified, write_if_possible

FOLDER = "digests/v1"
CLOCK_TICK_SECONDS = 0.02
FILES_BETWEEN_SAVES = 4096


def stamp(path: Path) -> list[int]:
    """Changes whenever the file does, even if its modification time is put back."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def file_digests(paths: Iterable[Path], cache: Path, read: bool = True) -> dict[Path, str]:
    """The digest of each path, leaving out any that is not a readable file. Without `read`, only those remembered."""
    records: dict[Path, tuple[Path, dict]] = {}
    stamps, digests = {}, {}
    for path in paths:
        if (folder := path.parent) not in records:
            records[folder] = _record(folder, cache)
        with suppress(OSError):
            now, known = stamp(path), records[folder][1].get(path.name)
            if isinstance(known, list) and len(known) == 2 and known[0] == now:
                digests[path] = known[1]
            else:
                stamps[path], digests[path] = now, None
    changed = list(stamps) if read else []
    if changed:
        time.sleep(CLOCK_TICK_SECONDS)  # so that any write from now on gives a different stamp
    for start in range(0, len(changed), FILES_BETWEEN_SAVES):
        some = changed[start : start + FILES_BETWEEN_SAVES]
        with ThreadPoolExecutor(4) as readers:
            digests.update(zip(some, readers.map(file_digest, some), strict=True))
        for path in filter(digests.get, some):
            records[path.parent][1][path.name] = [stamps[path], digests[path]]
        for record, known in (records[folder] for folder in {path.parent for path in some}):
            write_if_possible(record, {"files": known})
    return {path: digest for path, digest in digests.items() if digest}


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
    with suppress(OSError):
        if path.is_file():  # opening a named pipe would wait for ever
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None
