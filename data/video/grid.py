"""The one time grid that every stream of a video is read on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from reelcap.data.spans import Span

TIE_SECONDS = 1e-6  # a time that falls on a frame's start gets that frame, however it was rounded
SHORT_SIDE = 360


@dataclass(frozen=True)
class Scenes:
    """Cutting at the changes of shot; the `[scenes]` settings say what each number means."""

    min_seconds: float
    max_seconds: float
    threshold: float
    version: int = 3
    """Part of the key of remembered captions. Raised whenever the same settings would find other shots."""


Cutting = float | Scenes | tuple[Span, ...] | None
"""Into which clips to cut a video: windows of this length, its shots, these spans in order of their starts, or none."""


class Sampling(Protocol):
    """The pictures that a stream wants. It is hashable, and pickles without torch."""

    @property
    def short_side(self) -> int:
        """Larger frames are shrunk to this. Smaller ones are never enlarged."""

    def seconds(self, duration_seconds: float) -> Iterable[np.ndarray]:
        """The frame times of each window, which may reach beyond either end."""


@dataclass(frozen=True)
class Windows:
    """A window of `frames` at `frame_rate`, centred on each step."""

    steps: int
    frames: int = 1
    frame_rate: float = 1.0
    short_side: int = SHORT_SIDE

    def seconds(self, duration_seconds: float) -> np.ndarray:
        offsets = (np.arange(self.frames) - (self.frames - 1) / 2) / self.frame_rate
        return step_centres(self.steps, duration_seconds)[:, None] + offsets


@dataclass(frozen=True)
class Spread:
    """For each step, `frames` that divide its share of the video evenly."""

    steps: int
    frames: int
    short_side: int = SHORT_SIDE

    def seconds(self, duration_seconds: float) -> np.ndarray:
        return step_centres(self.steps * self.frames, duration_seconds).reshape(self.steps, self.frames)


class Stretch(NamedTuple):
    """A part of a video's sound, and how many consecutive steps it serves."""

    centre_seconds: float
    seconds: float
    steps: int


@dataclass(frozen=True)
class Stretches:
    """The sound in as few stretches as can be, each of whole steps and no longer than `most_seconds`.

    A step whose share of the video is longer than that gets the middle of its share.
    """

    steps: int
    most_seconds: float

    def cut(self, duration_seconds: float) -> list[Stretch]:
        share = duration_seconds / self.steps
        most_steps = max(1, int((self.most_seconds + TIE_SECONDS) / share))
        count = math.ceil(self.steps / most_steps)
        edges = [self.steps * index // count for index in range(count + 1)]
        stretches = []
        for first, stop in pairwise(edges):
            seconds = min((stop - first) * share, self.most_seconds)
            stretches.append(Stretch((first + stop) / 2 * share, seconds, stop - first))
        return stretches


SoundGrid = int | Stretches
"""The sound that a stream wants: the patch that is centred on each of so many steps, or long stretches."""


def step_centres(steps: int, duration: float) -> np.ndarray:
    """The time of each step: the middles of `steps` equal parts of `duration`."""
    return (np.arange(steps) + 0.5) / steps * duration


def frames_shown(frame_seconds: np.ndarray, seconds: np.ndarray, start: float, end: float) -> tuple[int, ...]:
    """The frame on screen at each time after `start`; outside `start` to `end`, the frame at that edge."""
    inside = np.clip(start + seconds + TIE_SECONDS, start + TIE_SECONDS, end - TIE_SECONDS)
    return tuple((np.searchsorted(frame_seconds, inside, side="right") - 1).clip(0).tolist())


def spans(end_seconds: float, window_seconds: float | None, start_seconds: float = 0.0) -> list[Span]:
    """Cut a video into windows. A remainder of under half a window joins the last one."""
    if window_seconds is None:
        return [(start_seconds, end_seconds)]
    count = max(1, int((end_seconds - start_seconds) / window_seconds + 0.5))
    starts = [start_seconds + index * float(window_seconds) for index in range(count)]
    return list(pairwise([*starts, end_seconds]))


def resample(features: np.ndarray, steps: int) -> np.ndarray:
    """Move evenly spaced rows onto the grid: each step is the mean of the rows it covers, weighted by overlap."""
    rows = len(features)
    edges = np.arange(steps + 1) * rows / steps
    overlap = np.minimum(edges[1:, None], np.arange(rows) + 1) - np.maximum(edges[:-1, None], np.arange(rows))
    return (overlap.clip(0) * steps / rows).astype(np.float32) @ features.astype(np.float32)
