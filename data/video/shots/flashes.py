"""Camera flashes, lightning and strobes: the light leaps, comes back, and shows the same picture as before."""

from collections import deque
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from reelcap.data.spans import Span
from reelcap.data.video.shots.thumbnails import BLANK_CONTRAST, BLANK_MARGIN, inside_bars

LONGEST_SECONDS = 0.75
"""From the frame before a flash to the frame after it. At 3 frames a second, that is one frame of flash."""
MIN_LEAP = 8.0
"""How far the mean level of some colour moves in a flash, out of 255."""
MIN_LIKENESS = 0.5
"""The correlation of the pictures before and after a flash."""


@dataclass(frozen=True)
class _Frame:
    seconds: float
    pixels: np.ndarray
    colour: np.ndarray
    """The mean level of each channel."""


class FlashDetector:
    """Finds flashes among the thumbnails that it is given in order."""

    def __init__(self) -> None:
        self._recent: deque[_Frame] = deque()
        self._flashes: list[Span] = []
        self.hidden_cuts: dict[float, float] = {}
        """The time and strength of each cut between two flashes of a strobe, where no other detector sees it."""

    def add(self, seconds: float, pixels: np.ndarray) -> None:
        """Take the next thumbnail, which is shown from `seconds` on."""
        recent = self._recent
        recent.append(_Frame(seconds, pixels, pixels.mean(axis=(0, 1))))
        while seconds - recent[0].seconds > LONGEST_SECONDS:
            recent.popleft()
        colours = np.array([frame.colour for frame in recent])
        if np.abs(np.diff(colours, axis=0)).max(initial=0) < MIN_LEAP:
            return
        for first in reversed(range(len(recent) - 2)):
            if _leaps_and_returns(colours[first:]) and _show_the_same(recent[first], recent[-1]):
                self._look_for_cut(recent[first])
                self._add_flash(recent[first].seconds, seconds)
                return

    def covers(self, seconds: float) -> bool:
        """Whether the change to the frame at this time is part of a flash."""
        return any(start < seconds <= end for start, end in self._flashes)

    def _look_for_cut(self, before_flash: _Frame) -> None:
        """Keep a cut if the last flash has only just ended, and did so on another picture than this."""
        last_end = self._flashes[-1][1] if self._flashes else None
        for frame, following in pairwise(self._recent):
            if frame.seconds == last_end and last_end < before_flash.seconds:
                if not _show_the_same(frame, before_flash):
                    self.hidden_cuts[following.seconds] = float(np.abs(before_flash.pixels - frame.pixels).mean())
                return

    def _add_flash(self, start: float, end: float) -> None:
        """Keep a flash, as one with the last ones if they touch."""
        while self._flashes and start <= self._flashes[-1][1]:
            start = min(start, self._flashes.pop()[0])
        self._flashes.append((start, end))


def _leaps_and_returns(colours: np.ndarray) -> bool:
    """Whether the mean colours of a row of frames suddenly leave that of the first, and are back by the last."""
    ends = colours[[0, -1]]
    beyond_both = np.maximum(colours - ends.max(axis=0), ends.min(axis=0) - colours).max()
    largest_step = np.abs(np.diff(colours, axis=0)).max()
    between_ends = np.abs(ends[1] - ends[0]).max()
    return bool(beyond_both >= max(MIN_LEAP, between_ends) and largest_step >= beyond_both / 2)


def _show_the_same(before: _Frame, after: _Frame) -> bool:
    """Whether two frames show one picture, however it is lit. Two black frames do, as between lightning at night."""
    inside = inside_bars(np.maximum(before.pixels, after.pixels))
    first, second = (frame.pixels[inside].mean(axis=2).ravel() for frame in (before, after))
    if max(first.std(), second.std()) < BLANK_CONTRAST and max(first.mean(), second.mean()) < BLANK_MARGIN:
        return True
    return min(first.std(), second.std()) >= BLANK_CONTRAST and np.corrcoef(first, second)[0, 1] >= MIN_LIKENESS
