"""A library's captions.csv, as a spreadsheet saved it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from reelcap.data.captions.caption_file import CaptionFile, read_text
from reelcap.data.captions.fields import plain_name
from reelcap.data.captions.forms.library_table import COLUMNS, ID_COLUMN
from reelcap.data.captions.forms.table import Table, find_table
from reelcap.data.captions.times import seconds_of
from reelcap.data.captions.values import one_line
from reelcap.data.errors import InputError
from reelcap.data.settings import DataSettings
from reelcap.data.text.cells import unguarded
from reelcap.pipeline.library.edits.row_id import RowId, fingerprint, has_lost_letters

_BY_PLAIN_NAME = {plain_name(column): column for column in (*COLUMNS, ID_COLUMN)}


@dataclass(frozen=True)
class SavedRow:
    line: int
    text: str
    """The whole row, as the file has it."""
    id: RowId | None
    cells: dict[str, str]
    """The cells of Reelcap's columns."""
    own_cells: dict[str, str]
    """The cells of a person's own columns."""
    is_aligned: bool
    """False if a cell too many or too few may have shifted the others."""

    def fits(self, row_id: RowId) -> bool:
        """Whether the row has the video and times of an id. It has not after a sort that left some columns out."""
        name = self.cells["video"]
        if fingerprint(name) != row_id.written("video") and not has_lost_letters(name, row_id.written("video")):
            return False
        times = zip(("start", "end"), row_id.span, strict=True)
        return all(_may_show(self.cells.get(column, ""), seconds) for column, seconds in times if row_id.has(column))


@dataclass(frozen=True)
class SavedTable:
    title: str
    """What stands above the header."""
    own_columns: list[str]
    rows: list[SavedRow]

    @property
    def has_ids(self) -> bool:
        return any(row.id for row in self.rows)


def read_table(path: Path, earlier_columns: Collection[str] = ()) -> SavedTable:
    """The table in a file. `earlier_columns` are the own columns that it has had, whose names may have lost letters."""
    table = find_table(CaptionFile(path, read_text(path), DataSettings()))
    places = _reelcap_places(table) if table else {}
    if not table or not {"video", "caption"} <= places.keys():
        raise InputError(f"{path}: has lost its column `video` or `caption`. Put that back, or move the file away.")
    lines = table.file.text.split("\n")
    numbered = [*table.numbered_rows(), (len(lines) + 1, [])]
    # A spreadsheet gives a column without a name an empty cell in the header.
    header_text = lines[table.header_line - 1].rstrip(" ")
    header = [*table.header, *[""] * (len(header_text) - len(header_text.rstrip(table.delimiter)))]
    filled = {at for _, cells in numbered for at, cell in enumerate(cells) if cell.strip()}
    others = [at for at, name in enumerate(header) if (name or at in filled) and at not in places.values()]
    own_places = _own_places(header, others, earlier_columns)
    rows = []
    for (line, saved), (next_line, _) in pairwise(numbered):
        padded = [cell.strip() for cell in saved] + [""] * (len(header) - len(saved))
        if not any(padded) or padded == header:
            continue
        cells = {column: one_line(unguarded(padded[at])) for column, at in places.items()}
        own_cells = {column: padded[at] for column, at in own_places.items()}
        row_id = RowId.parse(cells.pop(ID_COLUMN, ""))
        is_aligned = not any(padded[len(header) :]) if row_id else len(saved) == len(header)
        text = "\n".join(lines[line - 1 : next_line - 1]).strip()
        rows.append(SavedRow(line, text, row_id, cells, own_cells, is_aligned))
    title = "\n".join(lines[: table.header_line - 1]).strip(f'{table.delimiter}"\n ')
    return SavedTable(title, list(own_places), rows)


def _reelcap_places(table: Table) -> dict[str, int]:
    """Where each of Reelcap's columns is in the header: under its exact name, or else under any spelling of it."""
    places = {}
    for plain, column in _BY_PLAIN_NAME.items():
        matching = [at for at, name in enumerate(table.header) if name == column]
        if not matching:
            matching = [at for at, name in enumerate(table.names) if name == plain]
        if len(matching) > 1:
            raise InputError(f"{table.file.path}: has two columns called {column}. Give yours another name.")
        if matching:
            places[column] = matching[0]
    return places


def _own_places(header: Sequence[str], places: Sequence[int], earlier_columns: Collection[str]) -> dict[str, int]:
    """The places of a person's own columns, each under a name that no other column has."""
    named: dict[str, int] = {}
    for at in places:
        name = header[at] or f"column {at + 1}"
        absent = [earlier for earlier in earlier_columns if earlier not in header and earlier not in named]
        name = next((earlier for earlier in absent if has_lost_letters(name, fingerprint(earlier))), name)
        while name in named or plain_name(name) in _BY_PLAIN_NAME:
            name = f"{name} (yours)"
        named[name] = at
    return named


def _may_show(cell: str, seconds: float) -> bool:
    """Whether a cell may be this time as a spreadsheet saves it: rounded as it is shown, or turned into a date."""
    shown = seconds_of(cell)
    decimals = len(cell.replace(",", ".").partition(".")[2])
    return shown is None or abs(shown - seconds) <= 0.501 / 10**decimals
