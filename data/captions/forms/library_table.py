"""A library's captions.csv, in which any column but Reelcap's is a person's own, whatever it is called."""

import re
from collections.abc import Sequence

from reelcap.data.captions.caption_file import CaptionFile
from reelcap.data.captions.fields import find_columns
from reelcap.data.captions.forms.table import Table, find_table
from reelcap.data.captions.reader import Reader
from reelcap.data.captions.records import Contents
from reelcap.data.captions.values import split_named
from reelcap.data.ids import some
from reelcap.data.settings import DataSettings

COLUMNS = ("video", "start", "end", "caption", "speech", "match", "corrected", "cut")
"""Those that Reelcap may write before a person's own."""
ID_COLUMN = "row_id"
ROW_ID = re.compile(r"v([0-9a-f]{16}(?:\.\d+)?)_(-?\d+\.\d+)_(\d+\.\d+)_(\d+)((?:_[a-zA-Z][-.0-9a-fA-F]*)+)")
"""The video's id, the clip's start and end, the table's revision, and the cells."""


def read(source: CaptionFile) -> Contents | None:
    """Fields that are named in the settings are read as in any table."""
    settings = source.settings
    if settings.video_field or settings.caption_field or not ROW_ID.search(source.text):
        return None
    if not (table := find_table(source)) or not {"video", "caption"} <= set(table.names):
        return None
    rows = list(table.rows())
    ours = [_place(table, column) for column in COLUMNS if column in table.names]
    own = [at for at, name in enumerate(table.header) if at not in ours and name not in ("", ID_COLUMN)]
    used = [at for at in own if _has_a_meaning(table.header[at], [cells[at] for _, cells in rows])]
    kept = [at for at in ours if table.names[at] in ("video", "start", "end", "caption")] + used
    reader = Reader(source.path, settings)
    header = tuple(table.header[at] for at in kept)
    reader.rows(header, ((number, [cells[at] for at in kept]) for number, cells in rows), table.where)
    for places, verb in [(used, "are used"), ([at for at in own if at not in used], "are not read")]:
        if places:
            names = some((table.header[at] for at in places), 20)
            reader.note(f"{source.path}: these columns of your own {verb}: {names}.")
    return reader.contents("table")


def _place(table: Table, column: str) -> int:
    return table.header.index(column) if column in table.header else table.names.index(column)


def _has_a_meaning(name: str, cells: Sequence[str]) -> bool:
    """Whether an own column gives the splits, groups or categories. A bare "group" or "set" may mean anything."""
    columns = find_columns(("video", name), DataSettings())
    filled = [cell for cell in cells if cell]
    if columns.split is not None:
        return 2 * sum(bool(split_named(cell)) for cell in filled) > len(filled)
    return columns.category is not None or (columns.group is not None and name.casefold() != "group")
