"""Objects that each name a video and its captions, as a list or as JSON Lines: VATEX, LLaVA, COCO results."""

from reelcap.data.captions.caption_file import CaptionFile
from reelcap.data.captions.fields import find_columns, names_a_video
from reelcap.data.captions.reader import Reader
from reelcap.data.captions.records import Contents
from reelcap.data.captions.values import split_named

FORM = "JSON records"


def read(source: CaptionFile) -> Contents | None:
    value, reader = source.json, Reader(source.path, source.settings)
    if isinstance(value, list) or _is_record(value, reader):
        reader.records(value if isinstance(value, list) else [value], lambda at: f"{source.path}, record {at + 1}")
        return reader.contents(FORM)
    if not isinstance(value, dict):
        return None
    # The lists may lie under keys: {"data": [...]}, or {"train": [...], "test": [...]}.
    lists = {key: one for key, one in value.items() if isinstance(one, list) and one and isinstance(one[0], dict)}
    wanted = [key for key in lists if split_named(key) or _is_record(lists[key][0], reader)]
    if not wanted and len(lists) == 1 and not any(reader.holds_caption(records[0]) for records in lists.values()):
        wanted = list(lists)  # to say which fields it has
    for key in wanted:
        reader.records(lists[key], lambda at, key=key: f"{source.path}, {key!r} record {at + 1}", split_named(key))  # type: ignore[misc]
    return reader.contents(FORM) if wanted else None


def _is_record(value: object, reader: Reader) -> bool:
    """A bare `id` or `name` is not enough here, since it may be the caption's own, under a key that is the video."""
    if not isinstance(value, dict):
        return False
    header = tuple(reader.flattened(value, str, 0))
    columns = find_columns(header, reader.settings)
    named = reader.settings.video_field or any(map(names_a_video, header))
    return bool(named and columns.videos and columns.captions)
