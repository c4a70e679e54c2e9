"""What the caption files say of one clip, and the names by which it may be known."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from reelcap.data.captions.records import Mention
from reelcap.data.ids import without_extension
from reelcap.data.spans import Span, with_span


@dataclass(slots=True)
class ClipEntry:
    """All that the caption files say of one clip, gathered from their mentions of it."""

    video: str = ""
    span: Span | None = None
    captions: list[str] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)  # of the video
    splits: set[str] = field(default_factory=set)
    file_splits: set[str | None] = field(default_factory=set)  # what the names of its caption files suggest
    category: str | None = None
    group: str | None = None
    source: str = ""  # the video that the span is of, where `video` is the clip's own name
    source_id: str = ""
    duration: float | None = None  # of the whole video, as the caption files say
    alone: bool = False  # the span is all that is said of its video, so its id has no times
    folder: Path | None = None  # that of its caption file

    def add(self, row: Mention) -> None:
        """Add a mention's captions, names and split. Its other details count only where there are none yet."""
        self.captions += row.captions
        for name in (row.video, *row.aliases):
            if name != self.video and name not in self.aliases:
                self.aliases.append(name)
        if row.split:
            self.splits.add(row.split)
        self.category = self.category or row.category
        self.group = self.group or row.group
        self.duration = self.duration or row.duration

    @property
    def is_tested(self) -> bool:
        """Whether its only split is test, going by its files' names if no row gives one."""
        return (self.splits or self.file_splits) == {"test"}

    @property
    def video_names(self) -> list[str]:
        """The names of its video. Aliases come first, since `a.mp4` says more than `a`."""
        return [*self.aliases, self.video]

    @property
    def timed_names(self) -> list[str]:
        """Each name of its video with its times, as in `film@5-20`. Empty without a span."""
        if not self.span:
            return []
        videos = [*self.video_names, self.source] if self.source else self.video_names
        return list(dict.fromkeys(with_span(without_extension(name), self.span) for name in videos))

    @property
    def whole_video(self) -> str:
        """The id of the whole video, which all spans of one file share."""
        return self.source_id or self.video


def names_of(entries: Mapping[str, ClipEntry]) -> dict[str, list[str]]:
    """Each clip's names, for `match_ids`. A video's own names belong to a clip only if it is that video's only one."""
    names = {}
    for clip, entry in entries.items():
        untimed = entry.video_names if entry.alone or not entry.span else [clip]
        names[clip] = entry.timed_names + untimed
    return names
