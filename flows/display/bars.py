"""Progress on standard error: a bar at a terminal, and an occasional line in a log file. No Prefect here."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

from reelcap.data.errors import printable
from reelcap.flows.display.console import notices
from reelcap.pipeline.progress import Update

LINE_SECONDS = 30.0
BURST_SECONDS = 1.0
"""Updates that come within this time count as one burst."""
LEAST_PACE_SECONDS = 3.0
"""No time left is given from less work than this."""

# A terminal has one live display, so tasks that run at once share it. In a narrow one the bar shrinks and text wraps.
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(bar_width=None, table_column=Column(ratio=1)),
    TextColumn("{task.percentage:3.0f}%"),
    TextColumn("{task.fields[left]}"),
    TextColumn("{task.fields[detail]}", markup=False, table_column=Column()),
    console=notices,
    refresh_per_second=2,
    transient=True,
    expand=True,
    redirect_stdout=False,
)
_bars_lock = threading.Lock()


@contextmanager
def bar(label: str, at_most: bool = False) -> Iterator[Update]:
    """Show progress during a block, which calls the function that it is given. With `at_most`, it may end early."""
    if not notices.is_terminal:
        yield lines(label, notices.print, at_most, LINE_SECONDS)
        return
    with _bars_lock:
        row = _bars.add_task(printable(label), total=None, left="", detail="")
        _bars.start()
    pace = Pace(at_most)

    def update(done: int, total: int, detail: str) -> None:
        _bars.update(row, completed=done, total=total, left=pace.left(done, total), detail=printable(detail))

    try:
        yield update
    finally:
        with _bars_lock:
            _bars.remove_task(row)
            if not _bars.tasks:
                _bars.stop()


class _Reading(NamedTuple):
    """How far the work was at one time."""

    seconds: float
    done: int
    total: int


class Pace:
    """The time that is left, from the pace of the work so far.

    Results often come in bursts, a batch at a time, and the first burst waits for models to load. So the pace is
    measured from the end of the first burst to the end of the last whole one.
    """

    def __init__(self, at_most: bool) -> None:
        self._at_most = at_most
        self._start = time.monotonic()
        self._latest = _Reading(self._start, 0, 0)
        self._done_at_start = 0
        self._burst_began = self._start
        self._burst_ends: list[_Reading] = []
        """The last readings of the first burst and of the last whole one."""

    def left(self, done: int, total: int) -> str:
        """Such as "about 0:03:10 left". It is empty until there is a pace, and once the work is done."""
        self._add(_Reading(time.monotonic(), done, total))
        if not self._burst_ends or done >= total:
            return ""
        first, last = self._burst_ends[0], self._burst_ends[-1]
        if last.done == first.done or last.seconds - first.seconds < LEAST_PACE_SECONDS:
            return ""
        seconds = (last.seconds - first.seconds) * (total - done) / (last.done - first.done)
        return f"{'at most' if self._at_most else 'about'} {clock(seconds)} left"

    def _add(self, reading: _Reading) -> None:
        """Take a reading. If it begins a new burst, the one before it was the end of a burst."""
        previous = self._latest
        self._latest = reading
        if reading.total != previous.total or reading.done < previous.done:  # the work has started afresh
            self._done_at_start = reading.done
            self._burst_began = reading.seconds
            self._burst_ends = []
        elif reading.seconds - self._burst_began >= BURST_SECONDS:
            self._burst_began = reading.seconds
            if previous.done > self._done_at_start:
                self._burst_ends = [*self._burst_ends[:1], previous]

    def line(self, label: str, done: int, total: int, detail: str) -> str:
        """A line for a log, such as "extract: 50% after 0:01:00, about 0:01:00 left. 20 videos"."""
        line = f"{label}: {done / total:.0%} after {clock(time.monotonic() - self._start)}"
        if left := self.left(done, total):
            line += f", {left}"
        return f"{line}. {detail}".rstrip()


def line_interval(least_seconds: float, elapsed_seconds: float) -> float:
    """How long to wait between lines of progress. It grows as hours go by, so that days of work fill no log."""
    return max(least_seconds, elapsed_seconds / 75)


def lines(label: str, say: Callable[[str], None], at_most: bool, seconds: float) -> Update:
    """A function that takes updates of progress, and passes a line to `say` at most once in so many seconds."""
    pace = Pace(at_most)
    start = said_at = time.monotonic()

    def update(done: int, total: int, detail: str) -> None:
        nonlocal said_at
        line = pace.line(label, done, total, detail)
        now = time.monotonic()
        if now - said_at >= line_interval(seconds, now - start):
            say(line)
            said_at = now

    return update


def clock(seconds: float) -> str:
    """A duration as h:mm:ss."""
    return str(timedelta(seconds=round(seconds)))
