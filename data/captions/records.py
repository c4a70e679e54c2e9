"""What every form of caption file is read into."""

from dataclasses import dataclass, field

from data.spans import Span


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
