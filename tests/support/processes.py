"""Looking at processes, to show that none is left behind. Linux only."""

import time
from contextlib import suppress
from pathlib import Path


def _status(pid):
    """The state letter and the parent's id, or None once the process has gone."""
    with suppress(FileNotFoundError, ProcessLookupError):
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
        return state, int(parent)
    return None


def running(pid):
    return (_status(pid) or "Z")[0] != "Z"


def decoders_of(parent):
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (_status(folder.name) or "??")[1] == parent and b"decode_worker" in (folder / "cmdline").read_bytes():
                found.append(int(folder.name))
    return found


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
