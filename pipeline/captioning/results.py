"""The captions of one video, window or shot, and their form in JSON."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from reelcap.data.atomic import encoded
from reelcap.data.spans import Cue, Span, with_span
from reelcap.pipeline.captioning.backends.backend import Candidate, FromFewerFrames
from reelcap.pipeline.captioning.speech.cues import with_correction, words_within
from reelcap.pipeline.devices.made import Devices
from reelcap.pipeline.features.plan import Failure

CORRECTABLE = ("caption", "speech")
"""The columns of Reelcap's in which a person can make corrections."""
MOST_CELL_CHARACTERS = 30_000
"""The most of a clip's speech that a table shows, since a spreadsheet's cell holds little more."""


@dataclass(frozen=True)
class Captioned:
    """A clip with its caption."""

    video: Path
    start_seconds: float
    end_seconds: float
    candidates: list[Candidate]
    """The model's captions, the best first."""
    picture: Path | None = None
    """The PNG that explains its caption, if one was asked for."""
    filmstrip: bytes = field(default=b"", repr=False, compare=False)
    """A JPEG of a few of its frames."""
    damaged_frames: int = 0
    share: float = field(default=1.0, repr=False, compare=False)
    """How much of its video is done once this is."""
    speech: str | None = None
    """The words spoken in it, if those were asked for."""
    match: float | None = None
    """How well its caption fits its pictures, if that was asked."""
    edits: Mapping[str, str] = field(default_factory=dict, repr=False)
    """What a person has put into its row of captions.csv, by column."""
    prompt: str = field(default="", repr=False, compare=False)
    """What the model was asked, if it takes a prompt. A remembered caption's may be an earlier default."""

    @property
    def caption(self) -> str:
        return self.edits.get("caption", self.candidates[0].text)

    @property
    def span(self) -> Span:
        return self.start_seconds, self.end_seconds

    @property
    def corrected(self) -> bool:
        return any(column in self.edits for column in CORRECTABLE)

    @property
    def cut(self) -> bool:
        """Whether its caption is one that was shortened, or that reached the limit of length."""
        return self.candidates[0].cut and "caption" not in self.edits

    @property
    def fewer_frames(self) -> int:
        """How many frames the model saw, if it had no room for all; else 0."""
        best = self.candidates[0]
        return best.frames if isinstance(best, FromFewerFrames) else 0

    @property
    def own_cells(self) -> dict[str, str]:
        """Its cells in a person's own columns."""
        return {column: text for column, text in self.edits.items() if column not in CORRECTABLE}

    def edited(self, texts: Mapping[str, str]) -> "Captioned":
        """The clip with a person's texts, by column. An empty one is no edit, but empty speech means silence."""
        edits = {column: text for column, text in texts.items() if text and column != "speech"}
        if self.speech is None or "speech" not in texts:
            return replace(self, edits=edits)
        beyond_the_cell = self.speech.removeprefix(self.speech[:MOST_CELL_CHARACTERS].rstrip())
        edits["speech"] = texts["speech"].removesuffix(beyond_the_cell)
        return replace(self, edits=edits, speech=edits["speech"] + beyond_the_cell)

    def row(self, timed: bool, ranked: bool = False) -> dict[str, object]:
        """The clip as `caption --json` has it. `timed` adds its times, and `ranked` all its candidates."""
        row: dict[str, object] = {"video": str(self.video), "caption": self.caption}
        if timed:
            row |= {"start": round(self.start_seconds, 3), "end": round(self.end_seconds, 3)}
        if ranked:
            row["captions"] = [
                {"caption": candidate.text, "probability": candidate.probability} for candidate in self.candidates
            ]
        if self.speech is not None:
            row["speech"] = self.speech
        if self.match is not None:
            row["match"] = self.match
        if self.corrected:
            row["corrected"] = True
        if self.cut:
            row["cut"] = True
        if self.fewer_frames:
            row["frames"] = self.fewer_frames
        if self.damaged_frames:
            row["damaged_frames"] = self.damaged_frames
        if self.picture:
            row["picture"] = str(self.picture)
        return row


@dataclass(frozen=True)
class VideoCaptions:
    """A finished video, with all its clips."""

    video: Path
    parts: list[Captioned]
    failures: list[Failure] = field(default_factory=list)
    """What went wrong. A video that is damaged part-way has both parts and failures."""
    digest: str = ""
    """The file's digest, if it was hashed."""
    key: str = ""
    """The key of its reading, under which the cache keeps things of it."""
    id: str = ""
    """Its id in the record of the folder that is being written."""
    cues: Sequence[Cue] | None = None
    """The cues of its speech, if that was asked for."""
    kinds: tuple[str, ...] = ()
    """The kinds of video, such as HDR, that it was read as."""
    devices: Devices = field(default_factory=dict, compare=False)
    """Where the model was loaded, if that was done for the task that this comes from."""

    def with_speech(self, cues: Sequence[Cue]) -> "VideoCaptions":
        """The video with these cues, and each clip with the words that fall within it."""
        parts = [replace(part, speech=words_within(cues, *part.span)) for part in self.parts]
        return replace(self, cues=cues, parts=parts)

    @property
    def corrected_cues(self) -> list[Cue]:
        """The cues of its speech, with the corrections of its clips."""
        cues = list(self.cues or ())
        for part in self.parts:
            if "speech" in part.edits:
                cues = with_correction(cues, *part.span, part.speech or "")
        return cues

    def match_key(self, part: Captioned) -> str:
        """A digest of all that decides a part's match, but for SigLIP's weights."""
        return hashlib.sha256(encoded(f"{with_span(self.key, part.span)} {part.caption}")).hexdigest()[:16]


def notes_on_asking(parts: Sequence[Captioned], credit: Mapping[str, str]) -> list[str]:
    """Notes on the captions that were not asked for as the model's `credit` and the settings say."""
    notes = []
    if earlier := [part.prompt for part in parts if part.prompt and part.prompt != credit.get("prompt")]:
        notes.append(f"{len(earlier):,} of {len(parts):,} captions are remembered answers to “{earlier[0]}”")
    if fewer := [part.fewer_frames for part in parts if part.fewer_frames]:
        notes.append(
            f"{len(fewer):,} of {len(parts):,} captions are from at most {max(fewer)} frames, "
            "since more did not fit the server's context."
        )
    return notes
