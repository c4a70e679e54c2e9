"""Which moments of a video each extractor looks at, and at what size. Decoders import this, so it needs no torch."""

import re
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
        return [np.array(one.times_seconds) for one in passes(self.spec, duration_seconds, self.steps)]


def sampling(spec: ExtractorSpec, steps: int) -> Sampling:
    if spec.shared_stride:
        return SharedWindows(replace(spec, build=None, settings=None), steps)  # a decoder has no plug-in's code
    if spec.spread:
        return Spread(steps, spec.frames, spec.short_side)
    return Windows(steps, spec.frames, spec.frame_rate, spec.short_side)


def step_rows(spec: ExtractorSpec, steps: int, duration_seconds: float) -> list[list[int]]:
    """For each window, the rows of the network's output that stand for steps."""
    if spec.shared_stride:
        return [list(one.rows) for one in passes(spec, duration_seconds, steps)]
    return [[0]] * steps


def needed_side(spec: ExtractorSpec, preprocessing: str) -> int:
    """The short side to decode at, so that no frame is shrunk and then enlarged. A spec's own choice stands."""
    resize = re.search(r"Pixels\(resize=(\d+|\(\d+, \d+\))", preprocessing)
    if not resize or spec.short_side != ExtractorSpec.short_side:
        return spec.short_side
    return max(spec.short_side, *map(int, re.findall(r"\d+", resize[1])))


def decoded_side(preprocessing: str) -> int:
    """The short side at which the features of an identity are decoded."""
    return int(side[1]) if (side := re.search(r"decoded at (\d+); ", preprocessing)) else ExtractorSpec.short_side
