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
    """What one caption file says, whatever its form."""

    form: str
    rows: list[Mention] = field(default_factory=list)
    renames: list[tuple[str, str]] = field(default_factory=list)  # pairs of names for one video
    category_names: dict[str, str] = field(default_factory=dict)  # by number
    notes: list[str] = field(default_factory=list)
    lists_a_split: bool = False  # it is there to say which videos make up a split, whatever sentences it has


def settle_clip_names(named_clips: Sequence[tuple[Mention, str]]) -> None:
    """Rename clips after their videos if their own names, such as 1, 2 or `intro`, only count a video's parts.

    Each clip comes with the name of its video, and is changed in place.
    """
    videos_by_name = defaultdict(set)
    for mention, video in named_clips:
        videos_by_name[mention.video].add(video)
    names_recur = any(len(videos) > 1 for videos in videos_by_name.values())
    numbers_beside_files = all(
        mention.video.isdecimal() and video != without_extension(video) for mention, video in named_clips
    )
    if names_recur or numbers_beside_files:
        for mention, video in named_clips:
            mention.video = video
            mention.source = ""


def settle_cut_files(mentions: Sequence[Mention]) -> None:
    """Drop, in place, the span of each file whose name ends in the times of its only span: it was cut out already."""
    spans_by_video = defaultdict(set)
    for mention in mentions:
        if mention.span:
            spans_by_video[mention.video].add(mention.span)
    only_spans = {video: spans.pop() for video, spans in spans_by_video.items() if len(spans) == 1}
    cut = {video for video, span in only_spans.items() if in_name(span, without_extension(video))}
    for mention in mentions:
        if mention.video in cut:
            if mention.source != without_extension(mention.source):
                mention.aliases += (mention.source,)
            mention.span = None
            mention.source = ""
