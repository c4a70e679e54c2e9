"""What each training clip's captions have in common with another video's, from which CIDEr-D against it is estimated.

A clip keeps only those words and phrases that one partner, a clip of another video, has too. With several partners, a
sentence that only this clip has could be pieced together from their phrases.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from reelcap.pipeline.metrics.bleu import ORDERS
from reelcap.pipeline.metrics.grams import CIDER_SIGMA


@dataclass(frozen=True)
class SharedPhrases:
    phrases: list[str]
    """The words that two videos have, and the phrases that a clip keeps, in alphabetical order."""
    rarities: np.ndarray
    """Each phrase's weight in CIDEr, and last that of any other."""
    places: np.ndarray
    """Sorted. For each phrase that a clip keeps: the clip times the number of rarities, plus the phrase."""
    weights: np.ndarray
    """Their mean parts in the captions' unit vectors, rounded so that they do not tell which are of one caption."""
    lengths: np.ndarray
    """(clips, 2): the mean and the variance of the captions' lengths."""

    @classmethod
    def of(cls, clips: Sequence[Sequence[str]], videos: Sequence[str], similar: Sequence[Sequence[int]]) -> Self:
        """For each clip: its captions, its video, and the clips among which its partner is chosen."""
        clips_with, first_video, shared = Counter[str](), dict[str, str](), set[str]()
        for captions, video in zip(clips, videos, strict=True):
            clips_with.update(found := {phrase for text in captions for order in _phrases(text) for phrase in order})
            shared.update(phrase for phrase in found if first_video.setdefault(phrase, video) != video)
        phrases = sorted(shared)
        rarities = np.log(len(clips) / np.array([*map(clips_with.__getitem__, phrases), 1], np.float32))
        table = cls(phrases, rarities, np.zeros(0, np.int64), np.zeros(0), np.zeros(0))
        rows, kept = list(map(table._weights, clips)), dict[tuple[int, int], float]()
        for row, own in enumerate(rows):
            common = (own.keys() & rows[other].keys() for other in similar[row] if videos[other] != videos[row])
            for phrase in sorted(max(common, key=lambda some: math.hypot(*map(own.__getitem__, some)), default=())):
                kept[row, phrase] = 2 ** (round(2 * math.log2(own[phrase])) / 2)
        listed = sorted({phrase for _, phrase in kept} | {at for at, text in enumerate(phrases) if " " not in text})
        owners, ids = np.array(list(kept), np.int64).reshape(-1, 2).T
        lengths = ([len(text.split()) for text in captions] for captions in clips)
        return cls(
            [phrases[at] for at in listed],
            rarities[[*listed, -1]],
            owners * (len(listed) + 1) + np.searchsorted(listed, ids),
            np.array(list(kept.values()), np.float16),
            np.array([(np.mean(some), np.var(some)) for some in lengths], np.float32),
        )

    def cider(self, captions: Sequence[str], clips: np.ndarray) -> np.ndarray:
        """For each caption, against each clip in its row of `clips`. No count is clipped, since none is kept."""
        totals = np.zeros(clips.shape)
        for row, caption in enumerate(captions if len(self.places) else ()):
            if vector := {phrase: part for phrase, part, _ in self._unit_vectors(caption)}:
                wanted = clips[row, :, None] * len(self.rarities) + list(vector)
                found = self.places.searchsorted(wanted).clip(max=len(self.places) - 1)
                totals[row] = (self.weights[found] * (self.places[found] == wanted)) @ list(vector.values())
        (mean, variance), words = np.moveaxis(self.lengths[clips], -1, 0), [[len(text.split())] for text in captions]
        return 10 / ORDERS * totals * np.exp((words - mean) ** 2 / (-2 * (CIDER_SIGMA**2 + variance)))

    def _weights(self, captions: Sequence[str]) -> dict[int, float]:
        weights: dict[int, float] = defaultdict(float)
        for phrase, part, count in (entry for text in captions for entry in self._unit_vectors(text)):
            weights[phrase] += count * part / len(captions)
        return {phrase: weight for phrase, weight in weights.items() if weight > 0}

    def _unit_vectors(self, text: str) -> Iterator[tuple[int, float, int]]:
        """For each of its known phrases: the id, one occurrence's part in its order's tf-idf vector, and the count."""
        for order in _phrases(text):
            entries = [(*self._known.get(phrase, (-1, self._unknown)), count) for phrase, count in order.items()]
            norm = math.hypot(*(rarity * count for _, rarity, count in entries)) or 1
            yield from ((phrase, rarity / norm, count) for phrase, rarity, count in entries if phrase >= 0)

    @cached_property
    def _known(self) -> dict[str, tuple[int, float]]:
        return dict(zip(self.phrases, enumerate(self.rarities.tolist()), strict=False))

    @cached_property
    def _unknown(self) -> float:
        return float(self.rarities[-1])

    def to_arrays(self) -> dict[str, np.ndarray]:
        numbers = {name: getattr(self, name) for name in ("rarities", "places", "weights", "lengths")}
        return {"phrases": np.frombuffer("\n".join(self.phrases).encode(), np.uint8), **numbers}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        phrases = arrays["phrases"].tobytes().decode().splitlines()
        return cls(phrases, *(arrays[name] for name in ("rarities", "places", "weights", "lengths")))


def _phrases(text: str) -> Iterator[Counter[str]]:
    """Of each length in turn."""
    words = text.split()
    for size in range(1, ORDERS + 1):
        yield Counter(" ".join(words[at : at + size]) for at in range(len(words) - size + 1))
