"""One JSON object keyed by video. A value is a caption, a list of them, {number: caption} or {"captions": ...}."""

from reelcap.data.captions.caption_file import CaptionFile
from reelcap.data.captions.fields import find_columns
from reelcap.data.captions.reader import Reader
from reelcap.data.captions.records import Contents
from reelcap.data.captions.values import split_named
from reelcap.data.settings import DataSettings

_WRAPPERS = ("database", "results")  # those of ActivityNet's annotations, and of a submission to its challenge


def read(file: CaptionFile) -> Contents | None:
    """Read an object keyed by video, also under a wrapper's or a split's name. None for another form."""
    if not isinstance(file.json, dict):
        return None
    reader = Reader(file.path, file.settings)
    parts = {key: part for key, part in file.json.items() if key in _WRAPPERS or split_named(key)}
    if not parts or not all(isinstance(part, dict) for part in parts.values()):
        parts = {"": file.json}
    for key, videos in parts.items():
        _read_part(reader, videos, split_named(key))
    return reader.contents("JSON by video")


def _read_part(reader: Reader, videos: dict[str, object], split: str | None) -> None:
    names = list(videos)
    records = (_as_record(video, value, reader.settings) for video, value in videos.items())
    reader.records(records, lambda index: f"{reader.path}, {names[index]!r:.80}", split)


def _as_record(video: str, value: object, settings: DataSettings) -> dict[str, object]:
    """A video's key and value as one record. The key replaces any id in it, unless the settings name that field."""
    if isinstance(value, dict) and all(key.isdigit() for key in value):
        value = list(value.values())
    if not isinstance(value, dict):
        value = {settings.caption_field.partition(".")[0] or "captions": value}
    if settings.video_field:
        return value
    own_ids = find_columns(tuple(value), settings).videos
    fields = {key: field for position, (key, field) in enumerate(value.items()) if position not in own_ids}
    return {"video": video} | fields
