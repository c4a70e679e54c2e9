"""What every back end offers: clips in, captions out. It knows nothing of files, caches, progress or Prefect."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from reelcap.data.store.identity import Identity
from reelcap.data.video.grid import SHORT_SIDE
from reelcap.pipeline.features.live import DecodedClip

if TYPE_CHECKING:
    from reelcap.models.captioner import Explanation


@dataclass(frozen=True)
class Candidate:
    """One caption of a clip."""

    text: str
    probability: float | None = None
    cut: bool = False
    """The model wrote, or would have written, more than `text`."""
    ids: tuple[int, ...] = ()
    words: list[str] = field(default_factory=list)
    """The word or mark for which each of `ids` stands."""


@dataclass(frozen=True)
class FromFewerFrames(Candidate):
    """A caption from a model that had no room for all of the clip's key frames."""

    frames: int = 0
    """How many it saw."""


@dataclass(frozen=True)
class NoCaption:
    """Why a clip got no caption. Its video counts as failed, the others go on, and the next run tries it again."""

    reason: str


Answer = str | Candidate | Sequence[Candidate] | NoCaption
OnCaption = Callable[[DecodedClip, Candidate], None]


class Backend(ABC):
    """Turns clips into captions. A subclass must have `caption`. The attributes say what it must see, and can do."""

    frames = 4
    """How many frames it sees, spread evenly over the clip."""
    chooses_frames = False
    """Give it at most that many key frames instead: those that differ, and are neither blank nor blurred."""
    short_side = SHORT_SIDE
    """Larger frames are shrunk to this."""
    streams: Sequence[Identity] = ()
    """The features that it reads in place of frames."""
    categories: Sequence[str] = ()
    most_candidates = 1
    can_explain = False
    fewest_clips = 1
    """How many clips are worth waiting for, however slowly they come, to caption them in one call."""

    @abstractmethod
    def caption(self, clips: Sequence[DecodedClip], n_best: int) -> Iterable[Answer]:
        """For each clip its caption, or up to `n_best` candidates with the best first.

        One thread calls at a time. If this is a generator, each caption is shown as soon as it is given.
        """

    def caption_and_report(self, clips: Sequence[DecodedClip], n_best: int, report: OnCaption) -> Iterable[Answer]:
        """Give what `caption` gives. Captions that may come out of order are reported at once, from any thread."""
        return self.caption(clips, n_best)

    def most_clips(self, n_best: int) -> int:
        """The most clips that one call of `caption` may be given."""
        return 8

    def explain(self, clip: DecodedClip, caption: Candidate) -> Explanation | None:
        """What the model looked at for each of the caption's words; None if it cannot tell."""
        return None


def cut_note(cut: int, total: int) -> list[str]:
    """A note for the user if any captions were cut; else no note."""
    return [f"{cut:,} of {total:,} captions were cut, at their first sentence or at words.max_words."] if cut else []
