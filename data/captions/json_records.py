"""Objects that each name a video and its captions, as a list or as JSON Lines: VATEX, MLDS, COCO results."""

from dataclasses import replace

from data.captions.fields import find_columns, read_record, split_named
from data.captions.records import Contents, Mention
from data.captions.source import Source


def read(source: Source) -> Contents | None:
    value = source.json
    if isinstance(value, list) or _is_record(value):
        return Contents("JSON records", _rows(value if isinstance(value, list) else [value], f"{source.path},"))
    if not isinstance(value, dict):
        return None
    # The lists may lie under keys: {"data": [...]}, or {"train": [...], "test": [...]}.
    rows = [
        replace(row, split=row.split or split_named(key))
        for key, records in value.items()
        if isinstance(records, list) and records and _is_record(records[0])
        for row in _rows(records, f"{source.path}, {key!r}")
    ]
    return Contents("JSON records", rows) if rows else None


def _is_record(value: object) -> bool:
    """A bare `id` or `name` is not enough here, since it may be the caption's own, under a key that is the video."""
    if not isinstance(value, dict):
        return False
    named = find_columns(tuple(key for key in value if key not in ("id", "name")))
    return bool(named.videos and named.captions)


def _rows(records: list[object], where: str) -> list[Mention]:
    return [read_record(record, f"{where} record {number}") for number, record in enumerate(records, start=1)]
