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
    """Where in a record each field is."""

    videos: tuple[int, ...]
    captions: tuple[int, ...]
    split: int | None = None
    category: int | None = None
    group: int | None = None
    start: int | None = None
    end: int | None = None
    unit: float = 1.0
    """Of `start` and `end`, in seconds."""
    pairs: tuple[int, ...] = ()
    """Fields that may hold a start and an end together."""
    duration: int | None = None
    rate: int | None = None
    """Frames a second, where the record also counts its frames, as those do whose times are frame numbers."""
    source: int | None = None
    """The long video, where the first of `videos` names a clip of it."""
    about: tuple[int, ...] = ()
    """All that say which clip a record is about."""


def plain_name(name: str) -> str:
    """`Video ID`, `video_id` and `videoID` are one name."""
    return re.sub(r"[\W_]", "", name.casefold())


@functools.lru_cache(maxsize=256)
def find_columns(header: tuple[str, ...], settings: DataSettings) -> Columns:
    names = [plain_name(name) for name in header]

    def positions(pattern: str) -> tuple[int, ...]:
        return tuple(position for position, name in enumerate(names) if re.fullmatch(pattern, name))

    def first(pattern: str) -> int | None:
        return min(positions(pattern), default=None)

    videos = tuple(names.index(name) for name in (*_CLIP, *_VIDEO, *_WEAK) if name in names)
    videos = _chosen(settings.video_field, header) if settings.video_field else videos
    if settings.caption_field:
        captions = _chosen(settings.caption_field, header)
        videos = tuple(position for position in videos if position not in captions)
    else:
        captions = next(filter(None, (positions(rf"(?:{pattern})\d*") for pattern in CAPTION_NAMES)), ())
    start, end = first(_TIME.format("start|begin|onset")), first(_TIME.format("end|stop|offset"))
    if start is None or end is None or not settings.spans:
        start = end = None
    pairs = positions("timestamps?|segments?|ts|spans?|times?|(relevant)?windows?") if settings.spans else ()
    others = first("split|subset|set|partition"), first("category"), first("group(id)?"), start, end
    of_clip = bool(videos) and names[videos[0]] in _CLIP
    return Columns(
        videos,
        captions,
        *others,
        unit=0.001 if start is not None and names[start].endswith("ms") else 1.0,
        pairs=pairs,
        duration=first("(video)?duration"),
        rate=None if first("numframes|nframes|framecount") is None else first("fps|framerate"),
        source=next((position for position in videos if of_clip and names[position] in _VIDEO), None),
        about=(
            *videos[:1],
            *(at for at in videos[1:] if names[at] != "id"),
            *pairs,
            *(at for at in others if at is not None),
        ),
    )


def names_a_video(key: str) -> bool:
    """A bare `id` or `name` is not enough, since it may be a caption's own."""
    return plain_name(key) in (*_CLIP, *_VIDEO)


def _chosen(field: str, header: tuple[str, ...]) -> tuple[int, ...]:
    if field in header:
        return (header.index(field),)
    if field.isdecimal():
        return (int(field) - 1,) if 1 <= int(field[:9]) <= len(header) else ()
    return tuple(at for at, name in enumerate(header) if plain_name(name) == plain_name(field))[:1]
