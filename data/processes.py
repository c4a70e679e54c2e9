"""What Reelcap asks of Linux for its processes: to end with their parent, and to keep freed memory."""

import ctypes
import platform
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def die_with_parent() -> None:
    """Ask Linux to kill this process when the *thread* that started it ends. Fit for `preexec_fn`."""
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


# The options of glibc's `mallopt`.
_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_THRESHOLD = -3


def keep_freed_memory() -> None:
    """Have glibc keep up to 256 MB for the next array, where it would ask the kernel for zeroed pages."""
    if platform.libc_ver()[0] == "glibc":
        for option, megabytes in ((_M_MMAP_THRESHOLD, 32), (_M_TRIM_THRESHOLD, 256), (_M_TOP_PAD, 64)):
            ctypes.CDLL(None).mallopt(option, megabytes << 20)


@contextmanager
def keeping_all_freed_memory() -> Iterator[None]:
    """Have glibc keep all freed memory until the block ends, as training frees gigabytes in each update."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    glibc = ctypes.CDLL(None)
    keep_freed_memory()
    glibc.mallopt(_M_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        keep_freed_memory()
        glibc.malloc_trim(0)
