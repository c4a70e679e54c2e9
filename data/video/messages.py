"""What a decoding process is asked, and what it sends back. Neither side needs the other's libraries.

For each span of a video it sends a `Start`, then `Frames` and `Patches` in order of time, then an `End`. Spans that
overlap share those: all their `Start`s come first, and their `End`s last, in the same order.

Their arrays arrive as whatever the receiver copies them into: NumPy's, or tensors on a GPU.
"""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from reelcap.data.digests import Hashed
from reelcap.data.spans import Span
from reelcap.data.video.grid import Cutting, Sampling, SoundGrid

PIECE_BYTES = 16 << 20
"""The most that a message holds, unless one frame is larger."""
PIECE_LENGTH = 80
"""The most frames in a message. Small frames need this limit, since they grow when they are prepared for a network."""


@dataclass(frozen=True)
class Listening:
    """The sound that is wanted."""

    rate_hz: int
    patch_samples: int = 0
    grids: tuple[SoundGrid, ...] = ()
    """Both the patches of `patch_samples` and the stretches are sent as `Patches`."""
    whole: bool = False
    """Send all the sound, as `Samples`."""
    from_zero: bool = False
    """Begin the `Samples` at a player's time 0, and not at the first picture."""
    for_speech: bool = False
    """Prefer the centre channel, if there is one."""


@dataclass(frozen=True)
class DecodeRequest:
    """What a decoder is to read of one video."""

    path: Path
    samplings: tuple[Sampling, ...] = ()
    listening: Listening | None = None
    cutting: Cutting = None
    """Each part is read as if it were a file of its own."""
    hashed: Hashed | None = None
    """What the file must hold. If it does not, from first to last, the video fails."""
    kinds_only: bool = False
    """Read nothing, and only say which of the `KINDS` the video is of."""


@dataclass(frozen=True)
class Start:
    """The first message about a span."""

    start_seconds: float
    end_seconds: float
    has_sound: bool
    frame_numbers: dict[Sampling, list[tuple[int, ...]]]
    """Which frames make each window."""
    patch_numbers: dict[SoundGrid, list[int]]
    """For each grid, the patch of each step or stretch. Empty without sound."""
    video_seconds: float
    """When the whole video ends."""


@dataclass(frozen=True)
class Frames:
    numbers: list[int]
    pixels: np.ndarray  # uint8 (n, height, width, 3)
    short_side: int
    """The short side of the samplings that these frames are for."""


@dataclass(frozen=True)
class Patches:
    numbers: list[int]
    samples: np.ndarray  # float32 (n, samples)


@dataclass(frozen=True)
class Samples:
    samples: np.ndarray  # float32 (samples,)


@dataclass(frozen=True)
class End:
    """The last message about a span."""

    filmstrip: bytes
    damaged_frames: int = 0
    """Wanted frames that do not decode, and for which an earlier one stands in."""


@dataclass(frozen=True)
class Done:
    """The last message about a video that was read to its end."""

    pictures: Span = field(default=(0.0, 0.0), compare=False)
    """When the pictures begin and end."""
    kinds: tuple[str, ...] = ()


@dataclass(frozen=True)
class Failed:
    """The last message about a video that could not be read to its end."""

    reason: str
    lasting: bool = False
    """Whether the same content would fail again, whatever was asked of it."""


Message = Start | Frames | Patches | Samples | End | Done | Failed
