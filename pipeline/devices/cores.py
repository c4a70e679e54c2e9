"""How many processor cores this process may use, and how many of them decode."""

import math
import os
from contextlib import suppress
from pathlib import Path

from pipeline.devices.memory import SHARERS, free_host_bytes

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
