"""Which moments of a video each extractor looks at. Decoders import this, so it needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from reelcap.data.video.grid import Sampling, SoundGrid, Spread, Stretches, Windows, resample
from reelcap.extractors.shared_windows import passes
from reelcap.extractors.spec import ExtractorSpec


@dataclass(frozen=True)
class SharedWindows:
    """Overlapping windows joined into passes of bounded length."""

    spec: ExtractorSpec
    steps: int

    @property
    def short_side(self) -> int:
        return self.spec.short_side

    def seconds(self, duration_seconds: float) -> list[np.ndarray]:
        """The times of each pass's frames."""
        return [np.array(each.times_seconds) for each in passes(self.spec, duration_seconds, self.steps)]


def sampling(spec: ExtractorSpec, steps: int) -> Sampling:
    """Which frames the decoder must give this extractor, for a grid of so many steps."""
    if spec.shared_stride:
        return SharedWindows(replace(spec, build=None, settings=None), steps)  # a decoder has no plug-in's code
    if spec.spread:
        return Spread(steps, spec.frames, spec.short_side)
    return Windows(steps, spec.frames, spec.frame_rate, spec.short_side)


def sound_grid(spec: ExtractorSpec, steps: int) -> SoundGrid:
    """Which sound the decoder must give this extractor, for a grid of so many steps."""
    return Stretches(steps, spec.stretch_seconds) if spec.stretch_seconds else steps


def step_features(
    spec: ExtractorSpec, steps: int, duration_seconds: float, outputs: Sequence[np.ndarray]
) -> np.ndarray:
    """A clip's features, (steps, width), from the rows that the network gave for each of its inputs."""
    if spec.stretch_seconds:
        stretches = Stretches(steps, spec.stretch_seconds).cut(duration_seconds)
        outputs = [resample(rows, stretch.steps) for rows, stretch in zip(outputs, stretches, strict=True)]
    elif spec.shared_stride:
        all_passes = passes(spec, duration_seconds, steps)
        outputs = [rows[list(each.rows)] for rows, each in zip(outputs, all_passes, strict=True)]
    return np.concatenate(outputs)
