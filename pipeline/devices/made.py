"""How a stage's result was made: on which device, when, and with which libraries. None of it is part of a key."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from typing import Any

Made = dict[str, Any]
Devices = dict[str, Any]
"""The `device`, the `precision` and any earlier `seconds`; empty for work that runs no network."""

_LIBRARIES = (
    "torch",
    "timm",
    "transformers",
    "peft",
    "av",
    "decord",
    "decord2",
    "numpy",
    "h5py",
    "prefect",
    "pycocoevalcap",
)
_devices: ContextVar[Devices | None] = ContextVar("devices", default=None)


@contextmanager
def devices_used() -> Iterator[Devices]:
    """Filled in by the work in the block."""
    token = _devices.set(devices := Devices())
    try:
        yield devices
    finally:
        _devices.reset(token)


def record_device(device: str, precision: str) -> None:
    if (devices := _devices.get()) is not None:
        devices.update(device=device, precision=precision)


def record_earlier_seconds(seconds: float) -> None:
    """Of the work that a stage takes over, from a checkpoint or from another stage."""
    if (devices := _devices.get()) is not None:
        devices["seconds"] = seconds


def made_now(devices: Devices, seconds: float) -> Made:
    return {
        **devices,
        "seconds": devices.get("seconds", 0) + seconds,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions(),
    }


@cache
def versions() -> dict[str, str]:
    """Of those that are installed. None of them is imported."""
    found = {"python": platform.python_version()}
    for name in ("reelcap", *_LIBRARIES):
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found
