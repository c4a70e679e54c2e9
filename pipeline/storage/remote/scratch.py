"""Folders in the cache that last for one block. Those of a process that was killed are removed by the next."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

FOLDER = "scratch"


@contextmanager
def scratch_folder(cache: Path) -> Iterator[Path]:
    """A new, empty folder, which is removed at the end of the block."""
    for other in (cache / FOLDER).glob("*/"):
        with suppress(Timeout, PermissionError), FileLock(other.with_suffix(".lock"), timeout=0):
            _remove(other)
    folder = cache.absolute() / FOLDER / uuid.uuid4().hex
    with FileLock(folder.with_suffix(".lock")):
        folder.mkdir()
        try:
            yield folder
        finally:
            _remove(folder)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.with_suffix(".lock").unlink(missing_ok=True)
