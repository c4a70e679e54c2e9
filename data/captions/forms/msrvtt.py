"""MSR-VTT's own files."""

import re
from dataclasses import replace

from reelcap.data.captions.caption_file import CaptionFile
from reelcap.data.captions.reader import Reader
from reelcap.data.captions.records import Contents
from reelcap.data.settings import DataSettings

FORM = "MSR-VTT JSON"


def read_videodatainfo(source: CaptionFile) -> Contents | None:
    """MSR-VTT's form: {"videos": [{"video_id", "split", "category"}], "sentences": [{"video_id", "caption"}]}."""
    if not isinstance(source.json, dict) or "video" in source.json or "video_id" in source.json:
        return None
    lists = {
        key: records
        for key in ("videos", "sentences", "captions")
        if isinstance(records := source.json.get(key), list) and not any(isinstance(one, str) for one in records[:1])
    }
    if not lists:
        return None
    videos, key = lists.pop("videos", []), next(iter(lists), "")
    reader = Reader(source.path, source.settings)
    # Beside a list of sentences, a video's start and end say where in its source it was cut from.
    alone = not key and any(
        reader.holds_caption(reader.flattened(one, str, 0)) for one in videos[:1] if isinstance(one, dict)
    )
    listed = reader if alone else Reader(source.path, DataSettings(spans=False))
    listed.records(videos, lambda at: f"{source.path}, videos[{at}]", captioned=False)
    if not alone:
        reader.mentions += listed.mentions
        reader.records(lists.get(key, []), lambda at: f"{source.path}, {key}[{at}]")
        # Some copies have each sentence name its video by number.
        names = {str(video["id"]): video["video_id"] for video in videos if {"id", "video_id"} <= video.keys()}
        known = {mention.video for mention in listed.mentions}
        reader.mentions = [
            one if one.video in known else replace(one, video=str(names.get(one.video, one.video)))
            for one in reader.mentions
        ]
    return reader.contents(FORM)


def read_categories(source: CaptionFile) -> Contents | None:
    """MSR-VTT's category.txt: a category's words, then its number."""
    names = {}
    for _, line in source.lines:
        if not (match := re.fullmatch(r"([^\d\t]{1,80})\s(\d+)", line)):
            return None
        names[match[2]] = match[1].strip()
    return Contents("category names", category_names=names) if names else None
