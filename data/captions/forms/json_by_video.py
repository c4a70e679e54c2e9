"""One JSON object keyed by video. A value is a caption, a list of them, {number: caption} or {"captions": ...}."""

from reelcap.data.captions.caption_file import CaptionFile
from reelcap.data.captions.fields import find_columns
from reelcap.data.captions.reader import Reader
from reelcap.data.captions.records import Contents
from reelcap.data.captions.values import split_named


def read(source: CaptionFile) -> Contents | None:
    if not isinstance(source.json, dict):
        return None
    reader = Reader(source.path, source.settings)
    parts = {key: part for key, part in source.json.items() if key == "database" or split_named(key)}
    if not parts or not all(isinstance(part, dict) for part in parts.values()):
        parts = {"": source.json}
    for key, videos in parts.items():
        _read_part(reader, videos, split_named(key))
    return reader.contents("JSON by video")


def _read_part(reader: Reader, videos: dict[str, object], split: str | None) -> None:
    settings, names = reader.settings, list(videos)

    def record(video: str, value: object) -> dict[str, object]:
        if isinstance(value, dict) and all(key.isdigit() for key in value):
            value = list(value.values())
        if not isinstance(value, dict):
            value = {settings.caption_field.partition(".")[0] or "captions": value}
        if settings.video_field:
            return value
        own_ids = find_columns(tuple(value), settings).videos
        return {"video": video} | {key: field for at, (key, field) in enumerate(value.items()) if at not in own_ids}

    reader.records((record(*pair) for pair in videos.items()), lambda at: f"{reader.path}, {names[at]!r:.80}", split)
