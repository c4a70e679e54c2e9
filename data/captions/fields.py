"""The names that people give to columns and JSON keys."""

import functools
import re
from dataclasses import dataclass

from reelcap.data.settings import DataSettings

# In order of preference: a bare `id` beside a `video` is the caption's own number.
_CLIP = ("clipid", "clipname", "clip")
_VIDEO = (
    *("videoid", "video", "videoname", "vidname", "videofile", "videopath", "videos", "imageid"),
    *("filename", "file", "filepath", "path", "vid"),
)
_WEAK = ("id", "name", "key")
CAPTION_NAMES = (
    r"(en)?cap(tion)?s?(text)?",
    "chcap",
    r"sentences?",
    r"ref(erence)?s?",
    r"predictions?",
    r"desc(ription)?s?",
    r"text",
    "conversations?|messages",
    r"prompts?",
)
_TIME = (
    r"(clip|segment|span|time|timestamp|ts?)?({})(time|timestamp|timecode|ts|offset)?(in)?(s|secs?|seconds?|ms|h*mmss)?"
)


@dataclass(frozen=True)
class Columns:
    """The position of each kind of field in a table's header, or among a record's keys."""

    videos: tuple[int, ...]
    captions: tuple[int, ...]
    split: int | None = None
    category: int | None = None
    group: int | None = None
    start: int | None = None
    end: int | None = None
    unit: float = 1.0
    """The unit of `start` and `end`, in seconds."""
    pairs: tuple[int, ...] = ()
    """Fields that may hold a start and an end together."""
    has_times: bool = False
    """Its only such field is called `times`, as in DiDeMo."""
    has_didemo_fields: bool = False
    duration: int | None = None
    frame_rate: int | None = None
    """Set only if the record also counts its frames, as those do whose times are frame numbers."""
    source: int | None = None
    """The long video, where the first of `videos` names a clip of it."""
    about: tuple[int, ...] = ()
    """All the fields that say which clip a record is about."""


def plain_name(name: str) -> str:
    """A field's name in lower case with no punctuation, so that `Video ID`, `video_id` and `videoID` are one."""
    return re.sub(r"[\W_]", "", name.casefold())


@functools.lru_cache(maxsize=256)
def find_columns(header: tuple[str, ...], settings: DataSettings) -> Columns:
    """Recognise a header's fields by their usual names, or as the settings name them."""
    names = [plain_name(name) for name in header]
    videos, captions = _video_and_caption_columns(header, settings)
    split = _first("split|subset|set|partition", names)
    category = _first("category", names)
    group = _first("group(id)?", names)

    start = _first(_TIME.format("start|begin|onset"), names)
    end = _first(_TIME.format("end|stop|offset"), names)
    if start is None or end is None or not settings.spans:
        start = end = None
    pairs = _positions("timestamps?|segments?|ts|spans?|times?|(relevant)?windows?", names) if settings.spans else ()
    counts_frames = _first("numframes|nframes|framecount", names) is not None

    source = None
    if videos and names[videos[0]] in _CLIP:
        source = next((position for position in videos if names[position] in _VIDEO), None)
    aliases = [position for position in videos[1:] if names[position] != "id"]
    details = [position for position in (split, category, group, start, end) if position is not None]
    return Columns(
        videos,
        captions,
        split=split,
        category=category,
        group=group,
        start=start,
        end=end,
        unit=0.001 if start is not None and names[start].endswith("ms") else 1.0,
        pairs=pairs,
        has_times=start is None and [names[position] for position in pairs] == ["times"],
        has_didemo_fields={"description", "numsegments"}.issubset(names),
        duration=_first("(video)?duration", names),
        frame_rate=_first("fps|framerate", names) if counts_frames else None,
        source=source,
        about=(*videos[:1], *aliases, *pairs, *details),
    )


def names_a_video(key: str) -> bool:
    """Whether a field of this name surely holds a video's id. A bare `id` or `name` may be a caption's own."""
    return plain_name(key) in (*_CLIP, *_VIDEO)


def _video_and_caption_columns(
    header: tuple[str, ...], settings: DataSettings
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The positions of the fields that name the video, the best first, and of those that hold captions."""
    names = [plain_name(name) for name in header]
    if settings.video_field:
        videos = _chosen_column(settings.video_field, header)
    else:
        videos = tuple(names.index(name) for name in (*_CLIP, *_VIDEO, *_WEAK) if name in names)
    if settings.caption_field:
        captions = _chosen_column(settings.caption_field, header)
        return tuple(position for position in videos if position not in captions), captions
    for pattern in CAPTION_NAMES:
        if captions := _positions(rf"(?:{pattern})\d*", names):
            return videos, captions
    return videos, ()


def _chosen_column(field: str, header: tuple[str, ...]) -> tuple[int, ...]:
    """The one position of the field that a user gave by its name or its number from 1. Empty if there is none."""
    if field in header:
        return (header.index(field),)
    if field.isdecimal():
        return (int(field) - 1,) if 1 <= int(field[:9]) <= len(header) else ()
    return tuple(position for position, name in enumerate(header) if plain_name(name) == plain_name(field))[:1]


def _positions(pattern: str, names: list[str]) -> tuple[int, ...]:
    return tuple(position for position, name in enumerate(names) if re.fullmatch(pattern, name))


def _first(pattern: str, names: list[str]) -> int | None:
    return min(_positions(pattern, names), default=None)
