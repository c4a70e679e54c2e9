"""Child processes that do not outlive their parent."""

import ctypes
import signal
import sys

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def die_with_parent() -> None:
    """Ask Linux to kill this process when the *thread* that started it ends. Fit for `preexec_fn`."""
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
