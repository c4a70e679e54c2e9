"""Gradual changes of shot: dissolves, and fades through black or white, as told apart from flashes and title cards.

The limits for dissolves were tuned on films of MSVD clips. Levels are those of pixels, 0 to 255.
"""

from array import array
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from reelcap.data.video.shots.flashes import FlashDetector
from reelcap.data.video.shots.thumbnails import BLANK_CONTRAST, BLANK_MARGIN, inside_bars, thumbnail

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
"""How far the middle is from a blend of the two sides, once all three are scaled to one brightness."""
MIN_SOFTENING = 0.3
"""How much weaker the middle's edges are than the two sides': 1 in a perfect blend, and about 0 in motion."""
FAINT_EDGE = 4.0
"""For likeness, all edges much stronger than this count the same, or a logo or black bars would decide it."""

MIN_FADE_CONTRAST = 3 * BLANK_CONTRAST
"""What the picture must reach on one side of a fade. Otherwise the shot is merely dark."""
RAMP_SECONDS = 0.2
RAMP_GROWTH = 1.05
"""Outwards from its blank frames, a fade lasts while the contrast grows by this factor in `RAMP_SECONDS`."""
FADE_STRENGTH = 255.0  # no cut is stronger

CARD_SECONDS = 1.0
"""Blank frames are a shot of their own if they show writing for this long, or last this long between two hard cuts."""
WRITING_RANGE = 12
"""A blank frame has writing if the levels of some colour span this much."""
SUDDEN_CONTRAST = 0.8
"""Beside a hard cut, the picture at once has this share of the contrast that it has `RAMP_SECONDS` further on."""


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


@dataclass(frozen=True)
class _Fade:
    start: float
    boundary: float | None
    """The middle of its blank frames, or the edge of a title card. A fade that opens or closes the video has none."""
    end: float


class TransitionDetector:
    """Finds dissolves and fades among the frames that it is given in order.

    It keeps two seconds of thumbnails, and four numbers for each frame.
    """

    def __init__(self) -> None:
        self._seconds = array("d")
        self._contrast = array("f")
        self._brightness = array("f")
        self._range = array("f")
        self._flashes = FlashDetector()
        self._samples: deque[_Sample] = deque(maxlen=2 * max(REACHES) + 1)
        self._samples_due = 0
        self._dissolves: list[_Dissolve] = []

    def add(self, seconds: float, frame: np.ndarray) -> None:
        """Take the next frame, which is uint8 (height, width, 3) and is shown from `seconds` on."""
        pixels = thumbnail(frame)
        self._flashes.add(seconds, pixels)
        self._seconds.append(seconds)
        picture = pixels[inside_bars(pixels)]
        self._range.append(np.ptp(picture, axis=(0, 1)).max())
        self._contrast.append(picture.std())
        self._brightness.append(picture.mean())

        taken = self._samples_due
        self._samples_due = int(seconds * SAMPLES_PER_SECOND) + 1
        if self._samples_due > taken:
            if self._samples:  # where frames are sparse, the last one has stayed on screen
                for _ in range(min(self._samples_due - taken - 1, 2 * max(REACHES))):
                    self._add_sample(self._samples[-1])
            edges = np.concatenate([np.diff(pixels, axis=axis).ravel() for axis in (0, 1)])
            self._add_sample(_Sample(seconds, pixels, edges))

    def boundaries(self, cuts: Mapping[float, float]) -> dict[float, float]:
        """The times and strengths of these hard cuts and of the transitions, with one entry for each change of shot.

        A cut that looked like a dissolve keeps its exact time. A fade replaces whatever was found within it.
        Whatever was found within a flash is left out.
        """
        is_flash = self._flashes.covers
        changes = {seconds: strength for seconds, strength in cuts.items() if not is_flash(seconds)}
        changes |= self._flashes.hidden_cuts
        cut_seconds = np.array(list(changes))
        for dissolve in self._dissolves:
            has_cut = np.any((dissolve.start < cut_seconds) & (cut_seconds <= dissolve.end))
            if not has_cut and not is_flash(dissolve.middle):
                changes[dissolve.middle] = dissolve.change / 2  # from its middle to either side
        fades = list(self._fades())
        for fade in fades:
            changes = {
                seconds: strength for seconds, strength in changes.items() if not fade.start < seconds <= fade.end
            }
        return changes | {fade.boundary: FADE_STRENGTH for fade in fades if fade.boundary is not None}

    def _add_sample(self, sample: _Sample) -> None:
        """Keep a sample, and look at each reach for a dissolve that ends with it."""
        self._samples.append(sample)
        for reach in REACHES:
            if 2 * reach >= len(self._samples):
                continue
            if dissolve := _dissolve(self._samples[-1 - 2 * reach], self._samples[-1 - reach], sample):
                self._add_dissolve(dissolve)

    def _add_dissolve(self, new: _Dissolve) -> None:
        """Keep a dissolve. If it and the last ones are views of one dissolve, only the truest blend stays."""
        dissolves = self._dissolves
        while dissolves and (new.middle <= dissolves[-1].end or new.start <= dissolves[-1].middle):
            new = min(dissolves.pop(), new, key=lambda dissolve: dissolve.blend_error)
        dissolves.append(new)

    def _fades(self) -> Iterator[_Fade]:
        """The fades around all the runs of blank frames."""
        contrast, brightness = map(np.asarray, (self._contrast, self._brightness))
        blank = (contrast < BLANK_CONTRAST) & (np.minimum(brightness, 255 - brightness) < BLANK_MARGIN)
        for first, stop in np.flatnonzero(np.diff(blank, prepend=False, append=False)).reshape(-1, 2):
            yield from self._fades_around(first, stop)

    def _fades_around(self, first: int, stop: int) -> Iterator[_Fade]:
        """The fade through the blank frames from `first` up to `stop`, or the two into and out of a title card.

        A fade is the ramp of contrast from a clear picture, or to one. A flash's is none.
        """
        seconds, contrast = map(np.asarray, (self._seconds, self._contrast))
        before = max(first - 1, 0)
        after = min(stop, len(seconds) - 1)
        start = _ramp_end(seconds, contrast, before, -1)
        end = _ramp_end(seconds, contrast, after, 1)
        fades_out = contrast[start] >= MIN_FADE_CONTRAST and not self._flashes.covers(seconds[first])
        fades_in = contrast[end] >= MIN_FADE_CONTRAST and not self._flashes.covers(seconds[after])
        is_within_video = first > 0 and stop < len(seconds)

        durations = np.diff(seconds[first : after + 1])
        has_writing = np.asarray(self._range)[first:after] >= WRITING_RANGE
        further = [_further(seconds, before, -1), _further(seconds, after, 1)]
        is_sudden = np.all(contrast[[before, after]] >= SUDDEN_CONTRAST * contrast[further])
        card_seconds = durations.sum() if is_sudden and is_within_video else durations[has_writing].sum()
        if card_seconds >= CARD_SECONDS:
            if fades_out:
                yield _Fade(seconds[start], float(seconds[first]), seconds[first])
            if fades_in:
                yield _Fade(seconds[after], float(seconds[after]), seconds[end])
        elif fades_out or fades_in:
            middle = float(seconds[(first + stop) // 2]) if is_within_video else None
            yield _Fade(seconds[start], middle, seconds[end])


def _dissolve(before: _Sample, middle: _Sample, after: _Sample) -> _Dissolve | None:
    """The dissolve that these three samples show, or None if `middle` is no blend of two unlike pictures.

    Motion moves edges, but a blend weakens them.
    """
    change = float(np.abs(after.pixels - before.pixels).mean())
    if change < MIN_CHANGE:
        return None
    blend_error = float(np.abs(middle.pixels - (before.pixels + after.pixels) / 2).mean()) / change
    if blend_error > MAX_BLEND_ERROR or not _is_blend_when_relit(before, middle, after):
        return None
    edges_before = np.tanh(before.edges / FAINT_EDGE)
    edges_after = np.tanh(after.edges / FAINT_EDGE)
    if edges_before @ edges_after > MAX_LIKENESS * np.linalg.norm(edges_before) * np.linalg.norm(edges_after):
        return None
    return _Dissolve(before.seconds, middle.seconds, after.seconds, change, blend_error)


def _is_blend_when_relit(*samples: _Sample) -> bool:
    """Whether the second of three samples is still a blend of the others once all have one brightness.

    That scaling undoes a change of lighting, but leaves a blend a blend.
    """
    levels = [sample.pixels.mean() + 1 for sample in samples]
    share = levels[0] / (levels[0] + levels[2])  # the side that was brighter now has the larger share
    a, middle, b = (sample.pixels / level for sample, level in zip(samples, levels, strict=True))
    if np.abs(middle - share * a - (1 - share) * b).mean() >= MAX_RELIT_ERROR * np.abs(a - b).mean():
        return False
    a, middle, b = (sample.edges / level for sample, level in zip(samples, levels, strict=True))
    softening = share * (a @ a) + (1 - share) * (b @ b) - middle @ middle
    softening_of_perfect_blend = share * (1 - share) * ((a - b) @ (a - b))
    return bool(softening > MIN_SOFTENING * softening_of_perfect_blend)


def _ramp_end(seconds: np.ndarray, contrast: np.ndarray, frame: int, direction: int) -> int:
    """The frame at which the contrast stops growing, going back (-1) or on (1) from this one."""
    while True:
        further = _further(seconds, frame, direction)
        if contrast[further] <= RAMP_GROWTH * contrast[frame]:
            return frame
        frame = further


def _further(seconds: np.ndarray, frame: int, direction: int) -> int:
    """The frame that is `RAMP_SECONDS` back (-1) or on (1) from this one."""
    later = int(np.searchsorted(seconds, seconds[frame] + direction * RAMP_SECONDS))
    return max(min(later, frame - 1), 0) if direction < 0 else min(later, len(seconds) - 1)
