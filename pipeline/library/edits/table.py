"""A library's captions.csv, as a spreadsheet saved it."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from data.captions.fields import plain_name
from data.captions.forms.table import Table, find_table
from data.captions.source import Source, read_text
from data.captions.times import seconds_of
from data.captions.values import one_line
from data.errors import InputError
from data.settings import DataSettings
from data.text.cells import unguarded
from pipeline.library.tables import COLUMNS

_READ = ("video", "start", "end", "caption", "speech")
"""Reelcap's other columns are only written."""


class Line(NamedTuple):
    video: str
    start: float | None
    end: float | None
    rounding_seconds: float
    """A spreadsheet saves a number as it shows it."""
    caption: str
    speech: str | None
    cells: dict[str, str]
    """Those of the user's own columns that are not empty."""


def read_edited(path: Path, ours: Collection[str]) -> tuple[list[Line], list[str]]:
    """Also the names of the user's own columns. `ours` are those that Reelcap has written there."""
    table = find_table(Source(path, read_text(path), DataSettings()))
    places = {name: at for name in ours if table and (at := _place(name, table)) is not None}
    if not table or not {"video", "caption"} <= places.keys():
        raise InputError(f"{path}: has lost its column `video` or `caption`. Put that back, or move the file away.")
    own, lines = _own_columns(table.header, places.values()), []
    for number, written in table.rows(as_saved=True):
        cells = {name: unguarded(written[at]) for name, at in places.items()}
        times = [cells.get(name, "") for name in ("start", "end")]
        if wrong := [time for time in times if time and seconds_of(time) is None]:
            raise InputError(
                f"{table.where(number)}: {wrong[0]!r:.60} is not a time. Have the spreadsheet read that column as text."
            )
        start, end = map(seconds_of, times)
        rounding = 0.501 / 10 ** max(len(time.replace(",", ".").partition(".")[2]) for time in times)
        speech = one_line(cells["speech"]) if "speech" in cells else None
        filled = {name: written[at] for name, at in own.items() if written[at]}
        lines.append(Line(cells["video"], start, end, rounding, one_line(cells["caption"]), speech, filled))
    return lines, list(own)


def _place(name: str, table: Table) -> int | None:
    """By its own spelling, or else by any that a column which is read may have been given."""
    exact = [at for at, one in enumerate(table.header) if one == name]
    found = exact or [at for at, one in enumerate(table.names) if one == name and name in _READ]
    if len(found) > 1:
        raise InputError(f"{table.source.path}: has two columns called {name}. Give yours another name.")
    return found[0] if found else None


def _own_columns(header: Sequence[str], ours: Collection[int]) -> dict[str, int]:
    own: dict[str, int] = {}
    for at in sorted(set(range(len(header))) - set(ours)):
        name = header[at]
        while name in own or plain_name(name) in COLUMNS:
            name = f"{name} (yours)"
        own[name] = at
    return own
