"""Captions as the files of `--write`, each of which is also a caption file to train on."""

import csv
import io
import json
from collections.abc import Mapping, Sequence

from data.atomic import encoded, json_bytes
from data.captions.values import spelled
from data.text.cells import guarded
from pipeline.library.results import Captioned

TABLES, PAGE = {form: f"captions.{form}" for form in ("csv", "jsonl", "json")}, "library.html"


def as_table(rows: Sequence[Mapping[str, object]], form: str, timed: bool) -> bytes:
    if form == "json":
        return json_bytes(rows)
    if form == "jsonl":
        return encoded("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
    columns = ["video", *(["start", "end"] if timed else []), "caption", *(["cut"] * any("cut" in row for row in rows))]
    text = io.StringIO()
    cells = (
        [guarded(spelled(str(row[name])) if name == "video" else str(row.get(name, ""))) for name in columns]
        for row in rows
    )
    csv.writer(text).writerows([columns, *cells])
    return text.getvalue().encode("utf-8-sig")  # without the byte-order mark, Excel misreads UTF-8


def as_text(parts: Sequence[Captioned], timed: bool) -> str:
    """A line for each part of one video. Times go before it as Charades-STA writes them."""
    times = (f"{part.start_seconds:.3f} {part.end_seconds:.3f}##" * timed for part in parts)
    return "".join(f"{span}{part.caption}\n" for span, part in zip(times, parts, strict=True))
