"""SHA-256 digests of files, remembered so that an unchanged file is read only once."""

import hashlib
import json
import os
import time
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from data.atomic import write_text

FOLDER = "digests/v1"
CLOCK_TICK_SECONDS = 0.02
FILES_BETWEEN_SAVES = 4096


def stamp(path: Path) -> list[int]:
    """Changes whenever the file does, even if its modification time is put back."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def file_digests(paths: Iterable[Path], cache: Path) -> dict[Path, str]:
    """The digest of each path, leaving out any that is not a readable file."""
    folders = defaultdict(list)
    for path in paths:
        folders[path.parent].append(path)
    digests = {}
    for folder, files in folders.items():
        name = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:32]
        digests.update(_folder_digests(files, cache / FOLDER / f"{name}.json"))
    return digests


def _folder_digests(files: list[Path], record: Path) -> dict[Path, str]:
    """Runs that share a record may overwrite each other's additions, which only costs another read."""
    known = {}
    with suppress(FileNotFoundError, ValueError):
        known = json.loads(record.read_bytes())
    stamps = {}
    for path in files:
        with suppress(OSError):
            stamps[path] = stamp(path)
    changed = [path for path in stamps if known.get(path.name, [None])[0] != stamps[path]]
    if changed:
        time.sleep(CLOCK_TICK_SECONDS)  # so that any write from now on gives a different stamp
    for start in range(0, len(changed), FILES_BETWEEN_SAVES):
        some = changed[start : start + FILES_BETWEEN_SAVES]
        with ThreadPoolExecutor(4) as readers:
            for path, digest in zip(some, readers.map(_digest, some), strict=True):
                if digest:
                    known[path.name] = [stamps[path], digest]
                else:
                    del stamps[path]
        write_text(record, json.dumps(known))
    return {path: known[path.name][1] for path in stamps}


def _digest(path: Path) -> str | None:
    with suppress(OSError):
        if path.is_file():  # opening a named pipe would wait for ever
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None
