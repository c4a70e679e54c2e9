"""Counting and pruning the captions that `caption` remembers."""

import time
from contextlib import suppress
from pathlib import Path

from pipeline.cache.files import LIBRARY
from pipeline.cache.store_upkeep import Removed


def remembered_captions(cache: Path) -> tuple[int, int]:
    """How many videos' records there are, and their bytes."""
    sizes = [size for _, size, _ in _records(cache)]
    return len(sizes), sum(sizes)


def prune_captions(cache: Path, older_than_seconds: float | None) -> Removed:
    old = [] if older_than_seconds is None else [one for one in _records(cache) if one[2] >= older_than_seconds]
    for path, *_ in old:
        path.unlink(missing_ok=True)
    return Removed(len(old), sum(size for _, size, _ in old))


def _records(cache: Path) -> list[tuple[Path, int, float]]:
    """Each with its size and age."""
    found = []
    for path in (cache / LIBRARY).glob("*/*.json"):
        with suppress(FileNotFoundError):
            status = path.stat()
            found.append((path, status.st_size, time.time() - status.st_mtime))
    return found
