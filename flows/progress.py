"""Progress and notices for whoever is watching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from flows.cli.options import notices

Update = Callable[[int, int, str], None]
"""Told what is done, the total, and a few words on how it is going."""


@contextmanager
def progress(label: str) -> Iterator[Update]:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
    )
    with Progress(*columns, console=notices, refresh_per_second=2) as bar:
        row = bar.add_task(label, total=None, detail="")
        yield lambda done, total, detail: bar.update(row, completed=done, total=total, detail=detail)


def notify(message: str) -> None:
    notices.print(message, style="yellow")
