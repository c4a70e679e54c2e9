"""MSR-VTT's form: {"videos": [{"video_id", "split", "category"}], "sentences": [{"video_id", "caption"}]}."""

from data.captions.fields import read_record
from data.captions.records import Contents
from data.captions.source import Source


def read(source: Source) -> Contents | None:
    if not isinstance(source.json, dict) or "video" in source.json or "video_id" in source.json:
        return None
    lists = {key: source.json[key] for key in ("videos", "sentences") if isinstance(source.json.get(key), list)}
    rows = [
        read_record(record, f"{source.path}, {key}[{position}]", needs_caption=key == "sentences")
        for key, records in lists.items()
        for position, record in enumerate(records)
    ]
    return Contents("MSR-VTT JSON", rows) if lists else None
