"""How much memory and how many cores this process may use, and what to say when memory runs out."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from reelcap.data.errors import InputError

if TYPE_CHECKING:
    import torch

SHARERS = "REELCAP_WORKERS"
"""Set for each worker process: how many of them share the machine's memory."""
_CGROUP_FILES = {
    "": ("", "memory.max", "anon"),
    "memory": ("memory", "memory.limit_in_bytes", "total_rss"),
}
"""For cgroups 2 and 1: the folder, the file with the limit, and the entry of memory.stat that cannot be reclaimed."""


def free_bytes(device: torch.device) -> float:
    import torch

    if device.type == "cuda":  # what torch has reserved and is not using is ours to take too
        return (
            torch.cuda.mem_get_info(device)[0]
            + torch.cuda.memory_reserved(device)
            - torch.cuda.memory_allocated(device)
        )
    return free_host_bytes()


def free_host_bytes() -> float:
    return min([psutil.virtual_memory().available, *_room_in_cgroups()]) / int(os.environ.get(SHARERS) or 1)


def _room_in_cgroups(listing: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """A container or a Slurm job is killed at its own limit, however much the machine has free."""
    rooms = []
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller in _CGROUP_FILES:
            mount, limit, entry = _CGROUP_FILES[controller]
            for part in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
                with suppress(OSError, ValueError, KeyError):  # no such file, or a limit of "max"
                    used = dict(map(str.split, (root / mount / part / "memory.stat").read_text().splitlines()))[entry]
                    rooms.append(int((root / mount / part / limit).read_text()) - int(used))
    return rooms


@contextmanager
def if_out_of_memory(work: str, advice: str) -> Iterator[None]:
    """A block, or a function, in which a full GPU or memory is an error that the user can mend."""
    import torch

    try:
        yield
    except torch.OutOfMemoryError:
        raise InputError(f"{work} ran out of the GPU's memory. Free some, or {advice}.") from None
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "can't allocate memory" not in str(error):
            raise
        raise InputError(f"{work} ran out of memory. Free some, or {advice}.") from None


MOST_DECODERS = 32
"""One process cannot feed the networks from more."""
DECODER_BYTES = 500e6


def usable_cores(quota: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """A container sees all of its machine's cores, whatever share of their time it is given."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no such file, or a limit of "max"
        allowed, period = map(int, quota.read_text().split())
        return min(cores, math.ceil(allowed / period))
    return cores


def decoder_count(networks_on_cpu: bool) -> int:
    """One for each of this worker's cores that the networks do not need, as far as there is memory."""
    cores = usable_cores() // int(os.environ.get(SHARERS) or 1)
    return max(1, min(cores // 2 if networks_on_cpu else cores, MOST_DECODERS, int(free_host_bytes() / DECODER_BYTES)))
