"""Objects that each name a video and its captions, as a list or as JSON Lines: VATEX, LLaVA, COCO results."""

from functools import partial

from reelcap.data.captions.caption_file import CaptionFile
from reelcap.data.captions.fields import find_columns, names_a_video
from reelcap.data.captions.reader import Reader
from reelcap.data.captions.records import Contents
from reelcap.data.captions.values import split_named

FORM = "JSON records"


def read(file: CaptionFile) -> Contents | None:
    """Read one record, a list of them, or lists under keys such as `data` or `train`. None for another form."""
    document = file.json
    reader = Reader(file.path, file.settings)
    if _is_record(document, reader):
        document = [document]
    if isinstance(document, list):
        reader.records(document, lambda index: f"{file.path}, record {index + 1}")
        return reader.contents(FORM)
    if not isinstance(document, dict):
        return None
    keys = _keys_of_records(document, reader)
    for key in keys:
        reader.records(document[key], partial(_place, file, key), split_named(key))
    return reader.contents(FORM) if keys else None


def _keys_of_records(document: dict, reader: Reader) -> list[str]:
    """The keys under which a JSON object holds lists of records."""
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    first_items = {key: items[0] for key, items in lists.items() if isinstance(items[0], dict)}
    keys = [key for key, item in first_items.items() if split_named(key) or _is_record(item, reader)]
    if not keys and len(first_items) == 1 and not any(map(reader.holds_caption, first_items.values())):
        return list(first_items)  # reading it fails with a message that says which fields it has
    return keys


def _place(file: CaptionFile, key: str, index: int) -> str:
    return f"{file.path}, {key!r} record {index + 1}"


def _is_record(value: object, reader: Reader) -> bool:
    """Whether a JSON value is an object that names a video and holds captions.

    A bare `id` or `name` is not enough here, since it may be the caption's own, under a key that is the video.
    """
    if not isinstance(value, dict):
        return False
    header = tuple(reader.flattened(value))
    columns = find_columns(header, reader.settings)
    names_video = reader.settings.video_field or any(map(names_a_video, header))
    return bool(names_video and columns.videos and columns.captions)
