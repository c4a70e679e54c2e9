"""Gradual changes of shot: dissolves, and fades through black or white.

The limits for dissolves were tuned on films of MSVD clips. Levels are those of pixels, 0 to 255.
"""

from array import array
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image

THUMBNAIL_SIZE = (32, 24)  # so coarse that a little motion hardly changes it

SAMPLES_PER_SECOND = 10
REACHES = (3, 5, 8, 11)
"""A sample is compared with those this many before and after it, which suits dissolves of 0.5 to about 2 s."""
MIN_CHANGE = 12.0
"""The mean difference in level between the two sides of a dissolve."""
MAX_LIKENESS = 0.12
"""The correlation of the two sides' edges. A change of lighting leaves it high."""
MAX_BLEND_ERROR = 0.4
"""How far the middle is from the mean of the two sides, as a share of their difference. At a cut it is 0.5."""
MAX_RELIT_ERROR = 0.45
"""The same, with all three scaled to one brightness."""
MIN_SOFTENING = 0.3
"""How much weaker the middle's edges are than the two sides': 1 in a perfect blend, and about 0 in motion."""
FAINT_EDGE = 4.0
"""For likeness, all edges much stronger than this count the same, or a logo or black bars would decide it."""

BAR_LEVEL = 8
"""Black bars around the picture are no brighter than this."""
BLANK_CONTRAST = 4.0
"""A blank frame's levels have a smaller standard deviation than this."""
BLANK_MARGIN = 32
"""Its mean level is this close to black or white."""
MIN_FADE_CONTRAST = 3 * BLANK_CONTRAST
"""What the picture must reach on one side of a fade. Otherwise the shot is merely dark."""
RAMP_SECONDS, RAMP_GROWTH = 0.2, 1.05
"""Outwards from its blank frames, a fade lasts while the contrast grows by this factor in this time."""
FADE_STRENGTH = 255.0  # no cut is stronger


@dataclass(frozen=True)
class _Sample:
    seconds: float
    pixels: np.ndarray
    edges: np.ndarray
    """The differences between neighbouring pixels, down and across."""


@dataclass(frozen=True)
class _Dissolve:
    start: float
    middle: float
    end: float
    change: float
    blend_error: float


class TransitionDetector:
    """Give it every frame in order. It keeps two seconds of thumbnails, and three numbers for each frame."""

    def __init__(self) -> None:
        self._seconds, self._contrast, self._brightness = array("d"), array("f"), array("f")
        self._samples: deque[_Sample] = deque(maxlen=2 * max(REACHES) + 1)
        self._samples_due = 0
        self._dissolves: list[_Dissolve] = []

    def add(self, seconds: float, frame: np.ndarray) -> None:
        """`frame` is uint8 (height, width, 3), shown from `seconds` on."""
        pixels = np.asarray(Image.fromarray(frame).resize(THUMBNAIL_SIZE, Image.Resampling.BOX), np.float32)
        self._seconds.append(seconds)
        picture = _without_bars(pixels)
        self._contrast.append(picture.std())
        self._brightness.append(picture.mean())

        taken, self._samples_due = self._samples_due, int(seconds * SAMPLES_PER_SECOND) + 1
        if self._samples_due > taken:
            if self._samples:  # where frames are sparse, the last one has stayed on screen
                for _ in range(min(self._samples_due - taken - 1, 2 * max(REACHES))):
                    self._add_sample(self._samples[-1])
            edges = np.concatenate([np.diff(pixels, axis=axis).ravel() for axis in (0, 1)])
            self._add_sample(_Sample(seconds, pixels, edges))

    def boundaries(self, cuts: Mapping[float, float]) -> dict[float, float]:
        """The times and strengths of these hard cuts and of the transitions, with one entry for each change of shot.

        A cut that looked like a dissolve keeps its exact time. A fade replaces whatever was found within it.
        """
        cut_seconds, found = np.array(list(cuts)), dict(cuts)
        for dissolve in self._dissolves:
            if not np.any((dissolve.start < cut_seconds) & (cut_seconds <= dissolve.end)):
                found[dissolve.middle] = dissolve.change / 2  # from its middle to either side
        fades = list(self._fades())
        for start, _, end in fades:
            found = {seconds: strength for seconds, strength in found.items() if not start < seconds <= end}
        return found | {middle: FADE_STRENGTH for _, middle, _ in fades if middle is not None}

    def _add_sample(self, after: _Sample) -> None:
        samples, dissolves = self._samples, self._dissolves
        samples.append(after)
        for reach in REACHES:
            if 2 * reach < len(samples) and (new := _dissolve(samples[-1 - 2 * reach], samples[-1 - reach], after)):
                while dissolves and (new.middle <= dissolves[-1].end or new.start <= dissolves[-1].middle):
                    new = min(dissolves.pop(), new, key=lambda one: one.blend_error)  # two views of one dissolve
                dissolves.append(new)

    def _fades(self) -> Iterator[tuple[float, float | None, float]]:
        """Start, middle of the blank frames, and end. A fade that opens or closes the video has no middle."""
        seconds, contrast, brightness = map(np.asarray, (self._seconds, self._contrast, self._brightness))
        blank = (contrast < BLANK_CONTRAST) & (np.minimum(brightness, 255 - brightness) < BLANK_MARGIN)
        for first, stop in np.flatnonzero(np.diff(blank, prepend=False, append=False)).reshape(-1, 2):
            start = _ramp_end(seconds, contrast, max(first - 1, 0), -1)
            end = _ramp_end(seconds, contrast, min(stop, len(blank) - 1), 1)
            if max(contrast[start], contrast[end]) >= MIN_FADE_CONTRAST:
                middle = float(seconds[(first + stop) // 2]) if first > 0 and stop < len(blank) else None
                yield seconds[start], middle, seconds[end]


def _dissolve(before: _Sample, middle: _Sample, after: _Sample) -> _Dissolve | None:
    """The middle of a dissolve is a blend of two unlike pictures. Motion moves edges, but a blend weakens them."""
    change = float(np.abs(after.pixels - before.pixels).mean())
    if change < MIN_CHANGE:
        return None
    blend_error = float(np.abs(middle.pixels - (before.pixels + after.pixels) / 2).mean()) / change
    if blend_error > MAX_BLEND_ERROR or not _is_blend_when_relit(before, middle, after):
        return None
    a, b = np.tanh(before.edges / FAINT_EDGE), np.tanh(after.edges / FAINT_EDGE)
    if a @ b > MAX_LIKENESS * np.linalg.norm(a) * np.linalg.norm(b):
        return None
    return _Dissolve(before.seconds, middle.seconds, after.seconds, change, blend_error)


def _is_blend_when_relit(*samples: _Sample) -> bool:
    """Scaling all three to one brightness undoes a change of lighting, but leaves a blend a blend."""
    levels = [sample.pixels.mean() + 1 for sample in samples]
    share = levels[0] / (levels[0] + levels[2])  # the side that was brighter now has the larger share
    a, middle, b = (sample.pixels / level for sample, level in zip(samples, levels, strict=True))
    if np.abs(middle - share * a - (1 - share) * b).mean() >= MAX_RELIT_ERROR * np.abs(a - b).mean():
        return False
    a, middle, b = (sample.edges / level for sample, level in zip(samples, levels, strict=True))
    softening = share * (a @ a) + (1 - share) * (b @ b) - middle @ middle
    softening_of_perfect_blend = share * (1 - share) * ((a - b) @ (a - b))
    return bool(softening > MIN_SOFTENING * softening_of_perfect_blend)


def _without_bars(pixels: np.ndarray) -> np.ndarray:
    """Black bars stay black in a fade through white. If little else is left, they are the picture's own background."""
    rows, columns = np.nonzero((pixels > BAR_LEVEL).any(axis=2))
    inside = pixels[rows.min() + 1 : rows.max(), columns.min() + 1 : columns.max()] if len(rows) else pixels
    return inside if 5 * inside.size >= pixels.size else pixels


def _ramp_end(seconds: np.ndarray, contrast: np.ndarray, frame: int, direction: int) -> int:
    """The frame at which the contrast stops growing, going back (-1) or on (1) from this one."""
    while True:
        later = int(np.searchsorted(seconds, seconds[frame] + direction * RAMP_SECONDS))
        further = max(min(later, frame - 1), 0) if direction < 0 else min(later, len(seconds) - 1)
        if contrast[further] <= RAMP_GROWTH * contrast[frame]:
            return frame
        frame = further
