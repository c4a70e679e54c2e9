"""Which moments of a video each extractor looks at. Decoders import this, so it needs no torch."""

from dataclasses import dataclass, replace

import numpy as np

from reelcap.data.video.grid import Sampling, Spread, Windows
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


def step_rows(spec: ExtractorSpec, steps: int, duration_seconds: float) -> list[list[int]]:
    """For each window, the rows of the network's output that stand for steps."""
    if spec.shared_stride:
        return [list(each.rows) for each in passes(spec, duration_seconds, steps)]
    return [[0]] * steps
