"""Progress on standard error: a bar at a terminal, and an occasional line in a log file. No Prefect here."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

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
    """`at_most` says that the work may end before its total."""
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


class Pace:
    """The time that is left, from the pace since the first update. Work that resumes does not start from nothing."""

    def __init__(self, at_most: bool) -> None:
        self._at_most, self._start = at_most, time.monotonic()
        self._first: tuple[float, int, int] | None = None

    def left(self, done: int, total: int) -> str:
        now = time.monotonic()
        if not self._first or total != self._first[2] or done < self._first[1]:
            self._first = now, done, total
        if not self._first[1] < done < total:
            return ""
        seconds = (now - self._first[0]) * (total - done) / (done - self._first[1])
        return f"{'at most' if self._at_most else 'about'} {clock(seconds)} left"

    def line(self, label: str, done: int, total: int, detail: str) -> str:
        spent = f"{done / total:.0%} after {clock(time.monotonic() - self._start)}"
        return f"{label}: {', '.join(filter(None, [spent, self.left(done, total)]))}. {detail}".rstrip()


def lines(label: str, say: Callable[[str], None], at_most: bool, seconds: float) -> Update:
    """A line every so many seconds at first, and further apart as hours go by, so that days of work fill no log."""
    pace = Pace(at_most)
    start = said = time.monotonic()

    def update(done: int, total: int, detail: str) -> None:
        nonlocal said
        line = pace.line(label, done, total, detail)
        if (now := time.monotonic()) - said >= max(seconds, (now - start) / 75):
            say(line)
            said = now

    return update


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
