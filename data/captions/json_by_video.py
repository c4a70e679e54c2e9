"""One JSON object keyed by video. A value is a caption, a list of them, {number: caption} or {"captions": ...}."""

from data.captions.fields import find_columns, read_record
from data.captions.records import Contents
from data.captions.source import Source


def read(source: Source) -> Contents | None:
    if not isinstance(source.json, dict):
        return None
    rows = []
    for video, value in source.json.items():
        if isinstance(value, dict) and all(key.isdigit() for key in value):
            value = list(value.values())
        record = value if isinstance(value, dict) else {"captions": value}
        own_ids = find_columns(tuple(record)).videos
        fields = {key: field for position, (key, field) in enumerate(record.items()) if position not in own_ids}
        rows.append(read_record({"video": video} | fields, f"{source.path}, {video!r:.80}"))
    return Contents("JSON by video", rows)
