"""Captions as the files of `--write`, each of which is also a caption file to train on."""

import csv
import io
import json
from collections.abc import Mapping, Sequence

from data.atomic import encoded, json_bytes
from data.captions.values import one_line, spelled
from data.text.cells import guarded
from pipeline.library.results import Captioned

TABLES, PAGE = {form: f"captions.{form}" for form in ("csv", "jsonl", "json")}, "library.html"
PICTURES = "library-pictures"
COLUMNS = ("video", "start", "end", "caption", "speech", "match", "corrected", "cut")
"""Those that captions.csv may have, before the user's own."""
MOST_CELL_CHARACTERS = 30_000
"""Of a clip's speech, since a spreadsheet's cell holds little more."""
Rows = Sequence[Mapping[str, object]]


def as_json(rows: Rows, form: str) -> bytes:
    if form == "json":
        return json_bytes(rows)
    return encoded("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def columns_of(rows: Rows) -> list[str]:
    return [name for name in COLUMNS if any(name in row for row in rows)]


def as_table(rows: Rows, own_columns: Sequence[str], own_cells: Sequence[Mapping[str, str]]) -> bytes:
    """The user's own cells stay as they were saved, formulas too."""
    columns = columns_of(rows)

    def cell(row: Mapping[str, object], name: str) -> str:
        value = (
            one_line(str(row[name]))[:MOST_CELL_CHARACTERS] if name == "speech" and name in row else row.get(name, "")
        )
        return guarded(spelled(value) if name == "video" else value) if isinstance(value, str) else str(value)

    lines = (
        [*(cell(row, name) for name in columns), *(own.get(name, "") for name in own_columns)]
        for row, own in zip(rows, own_cells, strict=True)
    )
    return as_csv([[*columns, *own_columns], *lines])


def as_csv(lines: Sequence[Sequence[str]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(lines)
    return text.getvalue().encode("utf-8-sig")  # without the byte-order mark, Excel misreads UTF-8


def as_text(parts: Sequence[Captioned], timed: bool) -> str:
    """A line for each part of one video. Times go before it as Charades-STA writes them."""
    times = (f"{part.start_seconds:.3f} {part.end_seconds:.3f}##" * timed for part in parts)
    return "".join(f"{span}{part.caption}\n" for span, part in zip(times, parts, strict=True))
