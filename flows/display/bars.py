"""Progress on standard error: a bar at a terminal, and an occasional line in a log file. No Prefect here."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column

from reelcap.data.errors import printable
from reelcap.flows.display.console import notices
from reelcap.pipeline.progress import Update

LINE_SECONDS = 30.0

# A terminal has one live display, so tasks that run at once share it. In a narrow one the bar shrinks and text wraps.
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(bar_width=None, table_column=Column(ratio=1)),
    TextColumn("{task.percentage:3.0f}%"),
    TimeRemainingColumn(compact=True, elapsed_when_finished=True),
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
        row = _bars.add_task(printable(label), total=None, detail="")
        _bars.start()
    try:
        yield lambda done, total, detail: _bars.update(row, completed=done, total=total, detail=printable(detail))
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
    """The time that is left, from the pace since the first update. Work that resumes does not start from nothing."""

    def __init__(self, at_most: bool) -> None:
        self._at_most = at_most
        self._start = time.monotonic()
        self._first: _Reading | None = None

    def left(self, done: int, total: int) -> str:
        """Such as "about 0:03:10 left". It is empty until there is a pace, and once the work is done."""
        now = time.monotonic()
        if not self._first or total != self._first.total or done < self._first.done:  # the work has started afresh
            self._first = _Reading(now, done, total)
        if not self._first.done < done < total:
            return ""
        seconds = (now - self._first.seconds) * (total - done) / (done - self._first.done)
        return f"{'at most' if self._at_most else 'about'} {clock(seconds)} left"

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
