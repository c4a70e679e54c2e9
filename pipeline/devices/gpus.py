"""This machine's GPUs, found without importing torch, and a kernel lock on each."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from reelcap.pipeline.log import log

ALL_TAKEN = "Another run has every GPU. Waiting for one."
POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Gpu:
    uuid: str
    visible: str
    """CUDA_VISIBLE_DEVICES for a process that is to use it."""

    def try_lock(self) -> FileLock | None:
        """Lock the GPU without waiting. Gives None if a worker of this run, or another run of this user's, has it."""
        path = Path(tempfile.gettempdir(), f"reelcap-gpus-{os.getuid()}", f"{self.uuid.replace('/', '-')}.lock")
        lock = FileLock(path, timeout=0, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            return None
        return lock


def gpus_for(device: str) -> list[Gpu]:
    """The GPUs that the setting `device` allows."""
    if device != "auto" and not device.startswith("cuda"):
        return []
    uuids = _visible_uuids()
    if device in ("auto", "cuda"):
        return [Gpu(uuid, uuid) for uuid in uuids]
    return [Gpu(uuid, ",".join(uuids)) for index, uuid in enumerate(uuids) if device == f"cuda:{index}"]


def number_gpus_by_bus() -> None:
    """Have CUDA count the cards as nvidia-smi does, and not from the fastest. It reads this when it starts."""
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")


@contextmanager
def one_gpu(device: str) -> Iterator[None]:
    """Lock a GPU for this process, before it starts CUDA, and hide the others from it. Without any, do nothing."""
    gpus = gpus_for(device)
    if not gpus:
        yield
        return
    taken = lock_any(gpus)
    if not taken:
        log.warning(ALL_TAKEN)
    while not taken:
        time.sleep(POLL_SECONDS)
        taken = lock_any(gpus)
    gpu, lock = taken
    os.environ["CUDA_VISIBLE_DEVICES"] = gpu.visible
    try:
        yield
    finally:
        lock.release()


def lock_any(gpus: Sequence[Gpu]) -> tuple[Gpu, FileLock] | None:
    """The first of these GPUs that is free, with the lock that was taken on it; None if all are taken."""
    for gpu in gpus:
        if lock := gpu.try_lock():
            return gpu, lock
    return None


def ask_driver(field: str) -> list[str]:
    """One of nvidia-smi's fields, for each GPU; nothing if there is no driver, or it does not know the field."""
    if not shutil.which("nvidia-smi"):
        return []
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    listing = subprocess.run(command, capture_output=True, text=True)
    return [line.strip() for line in listing.stdout.splitlines()] if listing.returncode == 0 else []


def _visible_uuids() -> list[str]:
    """The UUIDs of the GPUs that CUDA_VISIBLE_DEVICES leaves visible, in its order."""
    uuids = ask_driver("uuid")
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return uuids
    visible = []
    for name in filter(None, map(str.strip, chosen.split(","))):
        matches = [uuid for index, uuid in enumerate(uuids) if name == str(index) or uuid.startswith(name)]
        if not matches and not name.startswith("MIG-"):
            break  # as CUDA does, which is why -1 hides them all
        visible.append(matches[0] if matches else name)
    return visible
