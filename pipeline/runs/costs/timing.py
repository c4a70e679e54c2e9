"""Timing a piece of work that a run will repeat many times."""

import time
from collections.abc import Callable
from statistics import median

TRIAL_SECONDS = 0.6
"""For each piece. One that takes twice as long is run once, since its first run is then as good as any."""
TRIAL_SHARE = 20
"""A piece is tried at most once for every so many times that the run will do it, so that a small run stays quick."""


def seconds_each(work: Callable[[], object], times: float) -> float:
    """`times` is how often the run will do it. The first try warms up, and counts only if it is the only one."""
    taken: list[float] = []
    while not taken or (len(taken) <= times / TRIAL_SHARE and sum(taken[1:] or [taken[0] / 2]) < TRIAL_SECONDS):
        start = time.perf_counter()
        work()
        taken.append(time.perf_counter() - start)
    return median(taken[1:] or taken)
