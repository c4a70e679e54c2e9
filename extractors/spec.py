"""What is known of an extractor without importing torch."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from reelcap.extractors.extractor import Extractor

SAMPLE_RATE_HZ = 16_000
PATCH_SAMPLES = 15_600
"""What a sound network hears at one step: 96 spectrogram frames of 25 ms, 10 ms apart."""


class ExtractorError(Exception):
    """A name or checkpoint that cannot be used. The pipeline shows it to the user as bad input."""


@dataclass(frozen=True)
class ExtractorSpec:
    """Which frames an extractor looks at, and where its code is.

    A step's window is `frames` frames at `frame_rate`, centred on the step. The network takes a batch of windows,
    (B, frames, 3, h, w), and gives (B, width). A sound network takes (B, PATCH_SAMPLES).

    With `shared_stride` set, overlapping windows are computed together. The network then takes one pass of
    T = frames + k * shared_stride consecutive frames at `frame_rate`, (1, T, 3, h, w), and gives (1, k + 1, width):
    row j stands for the window that starts at the pass's frame j * shared_stride. Passes differ in length, so they
    run one at a time. `shared_windows.passes` gives each pass's frame times and the row of each step.

    With `stretch_seconds` set, a sound network takes one stretch of at most that length, (1, samples), and gives
    (1, times, width), evenly spaced over the stretch. A step is the mean of the outputs for its share of the video.
    """

    name: str
    kind: Literal["image", "motion", "sound"]
    module: str = ""
    """The file of this package with a built-in extractor's network, its preprocessing and its weights' source."""
    _: KW_ONLY
    build: "Callable[..., Extractor] | None" = None
    """Makes a plug-in's network, from the settings record if it has one. Reelcap then loads the weights."""
    settings: type | None = None
    """A plug-in's settings record: a dataclass with a default for every field."""
    source: "Download | HubFiles | None" = None
    """Where a plug-in's weights are published."""
    frames: int = 1
    frame_rate: float = 1.0
    batch: int = 16
    """Steps in a batch on a CPU."""
    files: tuple[str, ...] = ()
    """The names under which its checkpoints are published, to find one in a folder; none if it has no weights."""
    weights_of: str = ""
    """Another extractor, whose checkpoint this one uses."""
    shared_stride: int = 0
    stretch_seconds: float = 0.0
    spread: bool = False
    """Spread a window's frames evenly over its step's share of the video, in place of `frame_rate`."""
    short_side: int = 360
    """The decoder shrinks frames to this. The default is enough for Inception, which resizes to 341 before its crop."""
    configs: tuple[str, ...] = ()
    """Files beside the checkpoint that shape the network, and so count in the weights' digest."""
    tensors: tuple[str, ...] = ()
    """If it is part of a larger model in safetensors, how the names of its own tensors start."""
    version: int = 1
    """Raised whenever the same weights would give other features, so that stored ones are not reused."""

    @property
    def takes_whole_frame(self) -> bool:
        """Whether the setting `whole_frame` applies: it does to the networks of timm and of the hub that see frames."""
        return self.kind != "sound" and self.module in ("timm_model", "hub.encoder")

    @property
    def takes_passes(self) -> bool:
        """Whether one input serves several steps. Such inputs differ in length, so they run one at a time."""
        return bool(self.shared_stride or self.stretch_seconds)

    @property
    def offsets_seconds(self) -> tuple[float, ...]:
        """When each frame of a window is shown, from the step's centre."""
        return tuple((index - (self.frames - 1) / 2) / self.frame_rate for index in range(self.frames))


@dataclass(frozen=True, kw_only=True)
class Download:
    """A file at its publisher's address, with whichever checksum is known."""

    url: str
    sha256: str = ""
    """The whole digest, or the start of it that the publisher puts in the file's name."""
    git_blob: str = ""
    """What `git hash-object` prints, for a file that is published in a repository."""

    @property
    def file(self) -> str:
        return self.url.rpartition("/")[2]


@dataclass(frozen=True, kw_only=True)
class HubFiles:
    """A model on the Hugging Face hub."""

    repo: str
    """NAME, or NAME@REVISION with a commit, a tag or a branch."""
    checkpoints: tuple[str, ...]
    """The names that its file of weights may have, the best first."""
    configs: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    """The files among `configs` that a model may lack."""
    check: Callable[[Path], object] | None = None
    """Given each of `configs` as it arrives, to raise an error before any weights of an unusable model are fetched."""
