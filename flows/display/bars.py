"""Progress on standard error: a bar at a terminal, and an occasional line in a log file. No Prefect here."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column

from data.errors import printable
from flows.display.console import notices
from pipeline.progress import Update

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
def bar(label: str) -> Iterator[Update]:
    if not notices.is_terminal:
        yield _lines(label)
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


def _lines(label: str) -> Update:
    start = printed = time.monotonic()

    def update(done: int, total: int, detail: str) -> None:
        nonlocal printed
        if (now := time.monotonic()) - printed >= LINE_SECONDS:
            notices.print(f"{label}: {done / total:.0%} after {clock(now - start)}. {detail}".rstrip())
            printed = now

    return update


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
