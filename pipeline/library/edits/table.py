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

_OURS = {plain_name(column): column for column in (*COLUMNS, ID_COLUMN)}


@dataclass(frozen=True)
class SavedRow:
    line: int
    text: str
    """As the file has it."""
    id: RowId | None
    ours: dict[str, str]
    """The cells of Reelcap's columns."""
    own: dict[str, str]
    """The cells of a person's own columns."""
    is_aligned: bool
    """False if a cell too many or too few may have shifted the others."""

    def fits(self, written: RowId, delay: float = 0.0) -> bool:
        """Whether its video and times are those of an id. They are not after a sort that left some columns out."""
        name, written_name = self.ours["video"], written.written("video")
        times = zip(("start", "end"), written.span, strict=True)
        return (fingerprint(name) == written_name or has_lost_letters(name, written_name)) and all(
            _may_show(self.ours.get(column, ""), seconds - delay) for column, seconds in times if written.has(column)
        )


@dataclass(frozen=True)
class SavedTable:
    title: str
    """What stands above the header."""
    own_columns: list[str]
    rows: list[SavedRow]

    @property
    def has_ids(self) -> bool:
        return any(row.id for row in self.rows)


def read_table(path: Path, known_columns: Collection[str] = ()) -> SavedTable:
    """`known_columns` are the own columns that it has had."""
    table = find_table(CaptionFile(path, read_text(path), DataSettings()))
    places = _our_places(table) if table else {}
    if not table or not {"video", "caption"} <= places.keys():
        raise InputError(f"{path}: has lost its column `video` or `caption`. Put that back, or move the file away.")
    lines = table.file.text.split("\n")
    numbered = [*table.numbered_rows(), (len(lines) + 1, [])]
    # A spreadsheet gives a column without a name an empty cell in the header.
    header_text = lines[table.header_line - 1].rstrip(" ")
    header = [*table.header, *[""] * (len(header_text) - len(header_text.rstrip(table.delimiter)))]
    filled = {at for _, cells in numbered for at, cell in enumerate(cells) if cell.strip()}
    own = _own_places(header, [at for at in range(len(header)) if header[at] or at in filled], places, known_columns)
    rows = []
    for (line, saved), (next_line, _) in pairwise(numbered):
        cells = [cell.strip() for cell in saved] + [""] * (len(header) - len(saved))
        if not any(cells) or cells == header:
            continue
        ours = {column: one_line(unguarded(cells[at])) for column, at in places.items()}
        row_id = RowId.parse(ours.pop(ID_COLUMN, ""))
        is_aligned = not any(cells[len(header) :]) if row_id else len(saved) == len(header)
        text = "\n".join(lines[line - 1 : next_line - 1]).strip()
        rows.append(SavedRow(line, text, row_id, ours, {name: cells[at] for name, at in own.items()}, is_aligned))
    title = "\n".join(lines[: table.header_line - 1]).strip(f'{table.delimiter}"\n ')
    return SavedTable(title, list(own), rows)


def _our_places(table: Table) -> dict[str, int]:
    """Each of Reelcap's columns by its own spelling, or else by any."""
    places = {}
    for plain, column in _OURS.items():
        exact = [at for at, name in enumerate(table.header) if name == column]
        found = exact or [at for at, name in enumerate(table.names) if name == plain]
        if len(found) > 1:
            raise InputError(f"{table.file.path}: has two columns called {column}. Give yours another name.")
        if found:
            places[column] = found[0]
    return places


def _own_places(
    header: Sequence[str], used: Sequence[int], ours: dict[str, int], known_columns: Collection[str]
) -> dict[str, int]:
    own: dict[str, int] = {}
    for at in used:
        if at in ours.values():
            continue
        name = header[at] or f"column {at + 1}"
        absent = [known for known in known_columns if known not in header and known not in own]
        name = next((known for known in absent if has_lost_letters(name, fingerprint(known))), name)
        while name in own or plain_name(name) in _OURS:
            name = f"{name} (yours)"
        own[name] = at
    return own


def _may_show(cell: str, seconds: float) -> bool:
    """A spreadsheet saves a number rounded as it shows it. A time that it has turned into a date tells nothing."""
    shown = seconds_of(cell)
    decimals = len(cell.replace(",", ".").partition(".")[2])
    return shown is None or abs(shown - seconds) <= 0.501 / 10**decimals
