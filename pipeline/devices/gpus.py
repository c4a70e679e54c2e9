"""This machine's GPUs, found without importing torch, and a kernel lock on each."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout


@dataclass(frozen=True)
class Gpu:
    uuid: str
    visible: str
    """CUDA_VISIBLE_DEVICES for a process that is to use it."""

    def try_lock(self) -> FileLock | None:
        """None if a worker of this run, or of another run of this user's, has the GPU."""
        path = Path(tempfile.gettempdir(), f"reelcap-gpus-{os.getuid()}", f"{self.uuid.replace('/', '-')}.lock")
        lock = FileLock(path, timeout=0, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            return None
        return lock


def gpus_for(device: str) -> list[Gpu]:
    """The GPUs that the setting `device` allows."""
    uuids = _visible_uuids() if device == "auto" or device.startswith("cuda") else []
    if device in ("auto", "cuda"):
        return [Gpu(uuid, uuid) for uuid in uuids]
    return [Gpu(uuid, ",".join(uuids)) for index, uuid in enumerate(uuids) if device == f"cuda:{index}"]


def ask_driver(field: str) -> list[str]:
    """One of nvidia-smi's fields, for each GPU; nothing if there is no driver, or it does not know the field."""
    if not shutil.which("nvidia-smi"):
        return []
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    listing = subprocess.run(command, capture_output=True, text=True)
    return [line.strip() for line in listing.stdout.splitlines()] if listing.returncode == 0 else []


def _visible_uuids() -> list[str]:
    uuids = ask_driver("uuid")
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return uuids
    visible = []
    for name in filter(None, map(str.strip, chosen.split(","))):
        matches = [uuid for index, uuid in enumerate(uuids) if name == str(index) or uuid.startswith(name)]
        if not matches and not name.startswith("MIG-"):
            break  # as CUDA does, which is why -1 hides them all
        visible.append(matches[0] if matches else name)
    return visible
