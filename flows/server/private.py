"""Folders that no other user may read or write. Whoever can write Prefect's files can run code as their owner."""

import os
import stat
from contextlib import suppress
from pathlib import Path

OTHERS = stat.S_IRWXG | stat.S_IRWXO


def make_private(folder: Path) -> bool:
    """Create the folder or close it. False if it is another user's, is common like /tmp, or cannot be closed."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if status.st_uid != os.geteuid() or status.st_mode & stat.S_ISVTX:
        return False
    if status.st_mode & OTHERS:
        with suppress(OSError):
            folder.chmod(stat.S_IMODE(status.st_mode) & ~OTHERS)
    return not folder.stat().st_mode & OTHERS
