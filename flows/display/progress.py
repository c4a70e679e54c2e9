"""Progress and notices for whoever is watching: at a terminal, in a job's log, or in the Prefect UI."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column

from flows.display import artifacts
from flows.display.console import notices

Update = Callable[[int, int, str], None]
"""Told what is done, the total, and a few words on how it is going."""

LINE_SECONDS = 30.0
ARTIFACT_SECONDS = 2.0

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
def progress(label: str) -> Iterator[Update]:
    """A bar at a terminal and an occasional line elsewhere; both end in one line that stays."""
    start = printed = sent = time.monotonic()
    artifact, latest = artifacts.start_progress(label), ""

    with _bar(label) as draw:

        def update(done: int, total: int, detail: str) -> None:
            nonlocal printed, sent, latest
            now, latest = time.monotonic(), detail
            draw(done, total, detail)
            if not notices.is_terminal and now - printed >= LINE_SECONDS:
                notices.print(f"{label}: {done / total:.0%} after {_clock(now - start)}. {detail}".rstrip())
                printed = now
            if now - sent >= ARTIFACT_SECONDS:
                artifacts.update_progress(artifact, done / total, f"{label}: {detail}")
                sent = now

        yield update
    artifacts.update_progress(artifact, 1.0, f"{label}: {latest}")
    notices.print(f"{label}: done in {_clock(time.monotonic() - start)}. {latest}".rstrip())


@contextmanager
def _bar(label: str) -> Iterator[Update]:
    if not notices.is_terminal:
        yield lambda done, total, detail: None
        return
    with _bars_lock:
        row = _bars.add_task(label, total=None, detail="")
        _bars.start()
    try:
        yield lambda done, total, detail: _bars.update(row, completed=done, total=total, detail=detail)
    finally:
        with _bars_lock:
            _bars.remove_task(row)
            if not _bars.tasks:
                _bars.stop()


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
