"""How much memory and how many cores this process may use, and what to say when memory runs out."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import psutil

from reelcap.data.errors import InputError

if TYPE_CHECKING:
    import torch

SHARERS = "REELCAP_WORKERS"
"""Set for each worker process: how many of them share the machine's memory."""
MOST_DECODERS = 32
"""One process cannot feed the networks from more."""
DECODER_BYTES = 500e6


class _CgroupFiles(NamedTuple):
    """Where one version of cgroups keeps a group's memory."""

    folder: str
    limit_file: str
    used_entry: str
    """The entry of memory.stat that counts what cannot be reclaimed."""


_CGROUP_FILES = {
    "": _CgroupFiles("", "memory.max", "anon"),
    "memory": _CgroupFiles("memory", "memory.limit_in_bytes", "total_rss"),
}
"""By the controller that /proc/self/cgroup names: none in version 2, and `memory` in version 1."""


def free_bytes(device: torch.device) -> float:
    """How much more memory this process may take on `device`."""
    import torch

    if device.type != "cuda":
        return free_host_bytes()
    unreserved, _ = torch.cuda.mem_get_info(device)
    reserved_and_unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return unreserved + reserved_and_unused


def free_host_bytes() -> float:
    """This worker's share of the memory that the machine, and any container or job around it, has free."""
    return min([psutil.virtual_memory().available, *_room_in_cgroups()]) / _worker_count()


def _worker_count() -> int:
    return int(os.environ.get(SHARERS) or 1)


def _room_in_cgroups(listing: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """The bytes left under each memory limit of this process's cgroups and of their parents.

    A container or a Slurm job is killed at its own limit, however much the machine has free.
    """
    if not listing.exists():
        return []
    rooms = []
    for line in listing.read_text().splitlines():
        _, controller, name = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        files = _CGROUP_FILES[controller]
        own_group = Path(name.lstrip("/"))
        for group in (own_group, *own_group.parents):
            folder = root / files.folder / group
            with suppress(OSError, ValueError, KeyError):  # no such file, or a limit of "max"
                statistics = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                rooms.append(int((folder / files.limit_file).read_text()) - int(statistics[files.used_entry]))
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


def usable_cores(quota: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """How many cores this process can keep busy. A container sees all of its machine's, whatever its `quota` is."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no such file, or a limit of "max"
        allowed, period = map(int, quota.read_text().split())
        return min(cores, math.ceil(allowed / period))
    return cores


def decoder_count(networks_on_cpu: bool) -> int:
    """How many decoding processes to start: one for each core that the networks leave, as far as there is memory."""
    cores = usable_cores() // _worker_count()
    if networks_on_cpu:
        cores //= 2
    fitting_in_memory = int(free_host_bytes() / DECODER_BYTES)
    return max(1, min(cores, MOST_DECODERS, fitting_in_memory))
