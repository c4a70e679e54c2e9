"""MSR-VTT's own files."""

import re
from dataclasses import replace

from reelcap.data.captions.caption_file import CaptionFile
from reelcap.data.captions.reader import Reader
from reelcap.data.captions.records import Contents
from reelcap.data.settings import DataSettings

FORM = "MSR-VTT JSON"


def read_videodatainfo(file: CaptionFile) -> Contents | None:
    """Read {"videos": [{"video_id", "split", "category"}], "sentences": [{"video_id", "caption"}]}, or return None."""
    document = file.json
    if not isinstance(document, dict) or "video" in document or "video_id" in document:
        return None
    videos = _records_under("videos", document)
    key = next((key for key in ("sentences", "captions") if _records_under(key, document) is not None), None)
    if videos is None and key is None:
        return None
    videos = videos or []

    def place_of_video(index: int) -> str:
        return f"{file.path}, videos[{index}]"

    reader = Reader(file.path, file.settings)
    if not key and videos and isinstance(videos[0], dict) and reader.holds_caption(reader.flattened(videos[0])):
        reader.records(videos, place_of_video, captioned=False)
        return reader.contents(FORM)

    # Beside a list of sentences, a video's start and end say where in its source it was cut from, and are no span.
    videos_reader = Reader(file.path, DataSettings(spans=False))
    videos_reader.records(videos, place_of_video, captioned=False)
    reader.mentions += videos_reader.mentions
    if key:
        reader.records(document[key], lambda index: f"{file.path}, {key}[{index}]")
    # Some copies have each sentence name its video by number.
    by_number = {str(video["id"]): video["video_id"] for video in videos if {"id", "video_id"} <= video.keys()}
    listed = {mention.video for mention in videos_reader.mentions}
    for position, mention in enumerate(reader.mentions):
        if mention.video not in listed:
            reader.mentions[position] = replace(mention, video=str(by_number.get(mention.video, mention.video)))
    return reader.contents(FORM)


def _records_under(key: str, document: dict) -> list | None:
    """The list under `key`, or None if there is none or it is a list of texts."""
    records = document.get(key)
    if not isinstance(records, list) or (records and isinstance(records[0], str)):
        return None
    return records


def read_categories(file: CaptionFile) -> Contents | None:
    """Read MSR-VTT's category.txt, which has a category's words and then its number. None for another form."""
    names = {}
    for _, line in file.lines:
        if not (match := re.fullmatch(r"([^\d\t]{1,80})\s(\d+)", line)):
            return None
        names[match[2]] = match[1].strip()
    return Contents("category names", category_names=names) if names else None
