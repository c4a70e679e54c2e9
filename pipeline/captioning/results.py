"""The captions of one video or window, and their form in JSON."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Candidate:
    words: list[str]
    """The label of each of `ids`."""
    probability: float
    text: str
    ids: tuple[int, ...]


@dataclass(frozen=True)
class Captioned:
    video: Path
    start_seconds: float
    end_seconds: float
    candidates: list[Candidate]
    """Best first."""
    picture: Path | None = None

    @property
    def caption(self) -> str:
        return self.candidates[0].text

    def row(self, timed: bool, ranked: bool = False) -> dict[str, object]:
        """As `caption --json` and captions.json have it: with the times of a window, and with every candidate."""
        row: dict[str, object] = {"video": str(self.video), "caption": self.caption}
        if timed:
            row |= {"start": round(self.start_seconds, 3), "end": round(self.end_seconds, 3)}
        if ranked:
            row["captions"] = [{"caption": one.text, "probability": one.probability} for one in self.candidates]
        if self.picture:
            row["picture"] = str(self.picture)
        return row
