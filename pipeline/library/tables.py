"""Captions as the files of `--write`, each of which is also a caption file to train on."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from itertools import chain

from reelcap.data.atomic import encoded, json_bytes
from reelcap.data.captions.forms.library_table import COLUMNS, ID_COLUMN
from reelcap.data.captions.values import one_line, spelled
from reelcap.data.text.cells import guarded
from reelcap.pipeline.captioning.results import MOST_CELL_CHARACTERS, Captioned

TEXT_COLUMNS = ("video", "caption", "speech")


def as_json(rows: Sequence[Mapping[str, object]], format_name: str) -> bytes:
    """The rows as one list for "json", or as a line each for "jsonl"."""
    if format_name == "json":
        return json_bytes(rows)
    return encoded("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def cells_of(part: Captioned, timed: bool) -> dict[str, str]:
    """A clip's row of captions.csv, without its id and without the cells that it leaves empty."""
    cells = {column: str(value) for column, value in part.row(timed).items() if column in COLUMNS}
    cells["video"] = spelled(cells["video"]).strip()
    if part.speech is not None:
        cells["speech"] = one_line(part.speech[:MOST_CELL_CHARACTERS])
    return cells | dict(part.edits)


def as_csv(rows: Sequence[Mapping[str, str]]) -> bytes:
    """The rows as captions.csv. The cells of a person's own columns stay as they were saved, formulas too."""
    used = dict.fromkeys(chain(*rows))
    reelcap_columns = [column for column in COLUMNS if column in used]
    own_columns = [column for column in used if column not in (*COLUMNS, ID_COLUMN)]
    text = io.StringIO()
    writer = csv.DictWriter(text, [*reelcap_columns, *own_columns, ID_COLUMN])
    writer.writeheader()
    for row in rows:
        texts = {column: guarded(row[column]) for column in TEXT_COLUMNS if column in row}
        writer.writerow({**row, **texts})
    return text.getvalue().encode("utf-8-sig")  # without the byte-order mark, Excel misreads UTF-8


def as_text(parts: Sequence[Captioned], timed: bool) -> str:
    """A line for each part of one video. Times go before it as Charades-STA writes them."""
    lines = []
    for part in parts:
        times = f"{part.start_seconds:.3f} {part.end_seconds:.3f}##" if timed else ""
        lines.append(f"{times}{part.caption}\n")
    return "".join(lines)
