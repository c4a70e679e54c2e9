"""A training run's state on disk, with the random generators'."""

import time
import zipfile
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from reelcap.data.atomic import written_aside
from reelcap.pipeline.log import log

VERSION = 2
"""Since version 2, a checkpoint may stand between an epoch's last update and its validation."""


class Writer:
    """Writes a checkpoint every so many seconds in a thread, while training goes on. Without a path it writes none.

    A write that failed raises its error in the training thread. Leaving the `with` block waits for the last write.
    """

    def __init__(self, path: Path | None, seconds: float, device: torch.device) -> None:
        self._path = path
        self._seconds = seconds
        self._device = device
        self._thread = ThreadPoolExecutor(1, "checkpoint")
        self._writing: Future[None] | None = None
        self._started_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()

    def is_due(self) -> bool:
        """Whether it is time for a checkpoint. It never is during a write, so a slow disk only makes them rarer."""
        if self._writing and not self._writing.done():
            return False
        self.wait()
        return bool(self._path) and time.monotonic() - self._started_at >= self._seconds

    def start(self, state: dict[str, Any]) -> None:
        """Copy `state` and begin to write the copy. With 0 seconds no update may be lost, so the write is awaited."""
        self.wait()
        snapshot = _copied({**state, "version": VERSION, "random": _random_state(self._device)})
        copied = torch.cuda.current_stream(self._device).record_event() if self._device.type == "cuda" else None
        self._started_at = time.monotonic()
        self._writing = self._thread.submit(self._write, snapshot, copied)
        if not self._seconds:
            self.wait()

    def wait(self) -> None:
        """Return when no checkpoint is being written."""
        writing = self._writing
        self._writing = None
        if writing:
            writing.result()

    def _write(self, snapshot: dict[str, Any], copied: torch.cuda.Event | None) -> None:
        assert self._path
        if copied:
            copied.synchronize()
        with written_aside(self._path) as aside, aside.open("wb") as file:
            try:
                torch.save(snapshot, file)
            except RuntimeError as error:  # torch hides a full disk behind an error of its own
                raise (error.__context__ or error) from None


def _random_state(device: torch.device) -> dict[str, Tensor]:
    random = {"cpu": torch.get_rng_state()}
    if device.type != "cpu":
        random[device.type] = torch.get_device_module(device).get_rng_state(device)
    return random


def _copied(value: Any) -> Any:
    """A copy in the host's memory of nested dictionaries of tensors. A GPU is asked for it, and not waited for."""
    if isinstance(value, Tensor):
        return value.to("cpu", non_blocking=value.is_cuda, copy=True)
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return deepcopy(value)


def restore(path: Path, device: torch.device) -> dict[str, Any] | None:
    """The saved state, with the generators set back to it; None if there is none that is whole."""
    if not path.exists():
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch.load does not look at the checksums
                raise ValueError("a checksum does not match")
        state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # damage to a zip file's headers shows in many ways
        log.warning(f"{path}: damaged, so training starts again from its beginning.")
        return None
    if state["version"] > VERSION:
        return None
    torch.set_rng_state(state["random"]["cpu"])
    if device.type != "cpu" and device.type in state["random"]:
        torch.get_device_module(device).set_rng_state(state["random"][device.type], device)
    return state


def share_done(path: Path) -> float:
    """The share of its phase's updates that a checkpoint has made; 0 if it is absent or damaged, or does not say."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)["share_done"]
    except Exception:
        return 0.0
