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
"""How a result was made, as provenance.json has it."""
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
    """Gives a dictionary in which the work in the block records its device, its precision and any earlier seconds."""
    devices = Devices()
    token = _devices.set(devices)
    try:
        yield devices
    finally:
        _devices.reset(token)


def record_device(device: str, precision: str) -> None:
    """Record where the work runs, if it is within `devices_used`."""
    if (devices := _devices.get()) is not None:
        devices.update(device=device, precision=precision)


def record_earlier_seconds(seconds: float) -> None:
    """Record, within `devices_used`, the seconds of work that a stage takes over from a checkpoint or another stage."""
    if (devices := _devices.get()) is not None:
        devices["seconds"] = seconds


def made_now(devices: Devices, seconds: float) -> Made:
    """The record of work that has just ended, after `seconds` besides any earlier ones in `devices`."""
    return {
        **devices,
        "seconds": devices.get("seconds", 0) + seconds,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions(),
    }


@cache
def versions() -> dict[str, str]:
    """The versions of Python, Reelcap and those of its main libraries that are installed. None of them is imported."""
    installed = {"python": platform.python_version()}
    for name in ("reelcap", *_LIBRARIES):
        with suppress(metadata.PackageNotFoundError):
            installed[name] = metadata.version(name)
    return installed
