"""Timing a piece of work that a run will repeat many times."""

import time
from collections.abc import Callable
from statistics import median

TRIAL_SECONDS = 0.6
"""For each piece. One that takes twice as long is run once, since its first run is then as good as any."""
TRIAL_SHARE = 20
"""A piece is tried at most once for every so many times that the run will do it, so that a small run stays quick."""


def seconds_each(work: Callable[[], object], times: float) -> float:
    """The median seconds of a few tries of `work`, which the run will do so many `times`.

    The first try warms up, and counts only if it is the only one.
    """
    first = _timed(work)
    if first >= 2 * TRIAL_SECONDS:
        return first
    later: list[float] = []
    while 1 + len(later) <= times / TRIAL_SHARE and sum(later) < TRIAL_SECONDS:
        later.append(_timed(work))
    return median(later) if later else first


def _timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
