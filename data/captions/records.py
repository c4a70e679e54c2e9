"""What every form of caption file is read into, and what only a file's other rows can say about a row's clip."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from reelcap.data.captions.times import in_name
from reelcap.data.ids import without_extension
from reelcap.data.spans import Span


@dataclass(slots=True)
class Mention:
    """What some lines or records say about one video, or about one span of it."""

    video: str
    captions: list[str] = field(default_factory=list)  # empty strings stay, since a predicted caption may be empty
    split: str | None = None
    category: str | None = None
    group: str | None = None
    aliases: tuple[str, ...] = ()
    span: Span | None = None
    source: str = ""  # the video that the span is of, where `video` is the clip's own name
    duration: float | None = None  # of the whole video, in seconds, as the file says


@dataclass(frozen=True)
class Contents:
    form: str
    rows: list[Mention] = field(default_factory=list)
    renames: list[tuple[str, str]] = field(default_factory=list)  # pairs of names for one video
    category_names: dict[str, str] = field(default_factory=dict)  # by number
    notes: list[str] = field(default_factory=list)
    lists_a_split: bool = False  # it is there to say which videos make up a split, whatever sentences it has


def settle_clip_names(named: Sequence[tuple[Mention, str]]) -> None:
    """Each is a clip with its video. Names such as 1, 2 or `intro` only count a video's parts, and name no file."""
    videos = defaultdict(set)
    for mention, video in named:
        videos[mention.video].add(video)
    beside_files = all(mention.video.isdecimal() and video != without_extension(video) for mention, video in named)
    if beside_files or any(len(some) > 1 for some in videos.values()):
        for mention, video in named:
            mention.video, mention.source = video, ""


def settle_cut_files(mentions: Sequence[Mention]) -> None:
    """A file whose name ends in the times of its only span was cut out already."""
    spans = defaultdict(set)
    for mention in mentions:
        if mention.span:
            spans[mention.video].add(mention.span)
    cut = {video for video, some in spans.items() if len(some) == 1 and in_name(min(some), without_extension(video))}
    for mention in mentions if cut else ():
        if mention.video in cut:
            if mention.source:
                mention.aliases += (mention.source,) * (mention.source != without_extension(mention.source))
            mention.span, mention.source = None, ""
