"""The captions of one video, window or shot, and their form in JSON."""

from dataclasses import dataclass, field
from pathlib import Path

from pipeline.backends.backend import Candidate
from pipeline.features.plan import Failure


@dataclass(frozen=True)
class Captioned:
    video: Path
    start_seconds: float
    end_seconds: float
    candidates: list[Candidate]
    """Best first."""
    picture: Path | None = None
    filmstrip: bytes = field(default=b"", repr=False, compare=False)
    """A JPEG of a few of its frames."""
    damaged_frames: int = 0
    share: float = field(default=1.0, repr=False, compare=False)
    """How much of its video is done once this is."""

    @property
    def caption(self) -> str:
        return self.candidates[0].text

    def row(self, timed: bool, ranked: bool = False) -> dict[str, object]:
        """As `caption --json` and captions.json have it: with the times of its part, and with every candidate."""
        row: dict[str, object] = {"video": str(self.video), "caption": self.caption}
        if timed:
            row |= {"start": round(self.start_seconds, 3), "end": round(self.end_seconds, 3)}
        if ranked:
            row["captions"] = [{"caption": one.text, "probability": one.probability} for one in self.candidates]
        if self.candidates[0].cut:
            row["cut"] = True
        if self.damaged_frames:
            row["damaged_frames"] = self.damaged_frames
        if self.picture:
            row["picture"] = str(self.picture)
        return row


@dataclass(frozen=True)
class VideoCaptions:
    video: Path
    parts: list[Captioned]
    failures: list[Failure] = field(default_factory=list)
    """A video that is damaged part-way, or one of whose clips got no caption, has both."""
    digest: str = ""
    """The file's, if it was hashed."""
