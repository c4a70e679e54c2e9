"""A library's captions.csv, in which any column but Reelcap's is a person's own, whatever it is called."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from reelcap.data.captions.caption_file import CaptionFile
from reelcap.data.captions.fields import find_columns
from reelcap.data.captions.forms.table import Table, find_table
from reelcap.data.captions.reader import Reader
from reelcap.data.captions.records import Contents
from reelcap.data.captions.values import split_named
from reelcap.data.checksums import RECORD_ERRORS
from reelcap.data.ids import some
from reelcap.data.settings import DataSettings

COLUMNS = ("video", "start", "end", "caption", "speech", "match", "corrected", "cut")
"""The columns that Reelcap may write, before a person's own."""
COLUMN_KEYS = dict(zip(COLUMNS, "vbecsmru", strict=True))
"""The letter that stands for each of Reelcap's columns in a row's id."""
ID_COLUMN = "row_id"
ROW_ID = re.compile(r"v([0-9a-f]{16}(?:\.\d+)?)_(-?\d+\.\d+)_(\d+\.\d+)_(\d+)((?:_[a-zA-Z][-.0-9a-fA-F]*)+)")
"""The video's id, the clip's start and end, the table's revision, and the cells."""
OLD_CORRECTIONS = ".reelcap-corrections.json"
"""The record beside a table that was written before rows had ids."""
_READ_COLUMNS = ("video", "start", "end", "caption")


def read(file: CaptionFile) -> Contents | None:
    """The captions of a library's table. None for any other file, or if the settings name the fields to read."""
    settings = file.settings
    if settings.video_field or settings.caption_field or not (written := _written_columns(file)):
        return None
    if not (table := find_table(file)) or not {"video", "caption"} <= set(table.names):
        return None
    rows = list(table.rows())
    places = {column: _place(table, column) for column in written if column in table.names}
    own = [at for at, name in enumerate(table.header) if at not in places.values() and name not in ("", ID_COLUMN)]
    used = [at for at in own if _has_a_meaning(table.header[at], [cells[at] for _, cells in rows])]
    unused = [at for at in own if at not in used]
    kept = [at for column, at in places.items() if column in _READ_COLUMNS] + used
    reader = Reader(file.path, settings)
    header = tuple(table.header[at] for at in kept)
    reader.rows(header, ((number, [cells[at] for at in kept]) for number, cells in rows), table.where)
    for own_places, verb in [(used, "are used"), (unused, "are not read")]:
        if own_places:
            names = some((table.header[at] for at in own_places), 20)
            reader.note(f"{file.path}: these columns of your own {verb}: {names}.")
    return reader.contents("table")


def _written_columns(file: CaptionFile) -> list[str]:
    """The columns that may be Reelcap's in a library's table, with times only if it wrote them. None in other files."""
    if row_id := ROW_ID.search(file.text):
        is_timed = COLUMN_KEYS["start"] in row_id[0].split("_")
        return [column for column in COLUMNS if is_timed or column not in ("start", "end")]
    if file.path.name == "captions.csv":
        with suppress(OSError, *RECORD_ERRORS):
            return list(json.loads(file.path.with_name(OLD_CORRECTIONS).read_bytes())["ours"])
    return []


def _place(table: Table, column: str) -> int:
    """Where a column is in the header: under its exact name, or else under any spelling of it."""
    return table.header.index(column) if column in table.header else table.names.index(column)


def _has_a_meaning(name: str, cells: Sequence[str]) -> bool:
    """Whether an own column gives the splits, groups or categories. A bare "group" or "set" may mean anything."""
    columns = find_columns(("video", name), DataSettings())
    filled = [cell for cell in cells if cell]
    if columns.split is not None:
        return 2 * sum(bool(split_named(cell)) for cell in filled) > len(filled)
    return columns.category is not None or (columns.group is not None and name.casefold() != "group")
