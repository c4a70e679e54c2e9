"""Captions as the files of `--write`, each of which is also a caption file to train on."""

import csv
import io
import json
from collections.abc import Mapping, Sequence

from data.atomic import encoded
from data.captions.values import spelled
from data.text.cells import guarded
from pipeline.captioning.results import Captioned

Rows = Sequence[Mapping[str, object]]


def as_csv(rows: Rows, timed: bool) -> bytes:
    """With a byte-order mark, without which Excel misreads UTF-8."""
    columns = ["video", *(["start", "end"] if timed else []), "caption", *(["cut"] * any("cut" in row for row in rows))]
    text = io.StringIO()
    cells = (
        [guarded(spelled(str(row[name])) if name == "video" else str(row.get(name, ""))) for name in columns]
        for row in rows
    )
    csv.writer(text).writerows([columns, *cells])
    return text.getvalue().encode("utf-8-sig")


def as_jsonl(rows: Rows) -> bytes:
    return encoded("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def as_json(rows: Rows) -> bytes:
    return encoded(json.dumps(rows, indent=1, ensure_ascii=False) + "\n")


def as_text(parts: Sequence[Captioned], timed: bool) -> bytes:
    """A line for each part of one video. Times go before it as Charades-STA writes them."""
    times = (f"{part.start_seconds:.3f} {part.end_seconds:.3f}##" * timed for part in parts)
    return encoded("".join(f"{span}{part.caption}\n" for span, part in zip(times, parts, strict=True)))
