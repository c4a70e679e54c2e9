"""A training run's state on disk, with the random generators'."""

import zipfile
from pathlib import Path
from typing import Any

import torch

from data.atomic import written_aside
from pipeline.log import log

VERSION = 1


def save(path: Path, state: dict[str, Any], device: torch.device) -> None:
    random = {"cpu": torch.get_rng_state()}
    if device.type != "cpu":
        random[device.type] = torch.get_device_module(device).get_rng_state(device)
    with written_aside(path) as aside, aside.open("wb") as file:
        try:
            torch.save({**state, "version": VERSION, "random": random}, file)
        except RuntimeError as error:  # torch hides a full disk behind an error of its own
            raise (error.__context__ or error) from None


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
    if state["version"] != VERSION:
        return None
    torch.set_rng_state(state["random"]["cpu"])
    if device.type != "cpu" and device.type in state["random"]:
        torch.get_device_module(device).set_rng_state(state["random"][device.type], device)
    return state


def share_done(path: Path) -> float:
    """Of all the updates; 0 if the checkpoint is absent or damaged, or does not say."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)["share_done"]
    except Exception:
        return 0.0
