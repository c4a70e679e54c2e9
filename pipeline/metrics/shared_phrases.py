"""What groups of videos' captions have in common, from which CIDEr-D against a group is estimated.

A group keeps a word or phrase only if two of its video files have it, and with nothing that ties it to a caption. So no
one video's sentence can be read back, or pieced together from phrases that unrelated videos happen to share.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pipeline.metrics.bleu import ORDERS
from pipeline.metrics.grams import CIDER_SIGMA


@dataclass(frozen=True)
class SharedPhrases:
    phrases: list[str]
    """Those that two files have, in alphabetical order."""
    rarities: np.ndarray
    """Each phrase's weight in CIDEr, and last that of any other."""
    places: np.ndarray
    """Sorted. For each phrase that a group keeps: the group times the number of rarities, plus the phrase."""
    weights: np.ndarray
    """For each of those, its mean part in the unit vectors of the group's captions."""
    lengths: np.ndarray
    """(groups, 2): the mean and the variance of the captions' lengths."""

    @classmethod
    def of(cls, clips: Sequence[Sequence[str]], files: Sequence[str], groups: Sequence[Sequence[int]]) -> Self:
        """`clips` has each one's captions, and `files` its file. No group has two clips of one file."""
        clips_with, first_file, shared = Counter[str](), dict[str, str](), set[str]()
        for captions, file in zip(clips, files, strict=True):
            clips_with.update(own := {phrase for text in captions for order in _phrases(text) for phrase in order})
            shared.update(phrase for phrase in own if first_file.setdefault(phrase, file) != file)
        phrases = sorted(shared)
        rarities = np.log(len(clips) / np.array([*map(clips_with.__getitem__, phrases), 1], np.float32))
        table = cls(phrases, rarities, np.zeros(0, np.int64), np.zeros(0), np.zeros(0))
        kept = {
            number * len(rarities) + phrase: weight
            for number, group in enumerate(groups)
            for phrase, weight in sorted(table._common([clips[row] for row in group]).items())
        }
        lengths = [[len(text.split()) for row in group for text in clips[row]] for group in groups]
        moments = np.array([(np.mean(some), np.var(some)) for some in lengths], np.float32).reshape(-1, 2)
        return cls(
            phrases, rarities, np.array(list(kept), np.int64), np.array(list(kept.values()), np.float32), moments
        )

    def cider(self, captions: Sequence[str], groups: np.ndarray) -> np.ndarray:
        """For each caption, against each group in its row of `groups`. No count is clipped, since none is kept."""
        totals = np.zeros(groups.shape)
        for row, caption in enumerate(captions if len(self.places) else ()):
            if vector := {phrase: part for phrase, part, _ in self._unit_vectors(caption)}:
                wanted = groups[row, :, None] * len(self.rarities) + list(vector)
                found = self.places.searchsorted(wanted).clip(max=len(self.places) - 1)
                totals[row] = (self.weights[found] * (self.places[found] == wanted)) @ list(vector.values())
        (mean, variance), words = np.moveaxis(self.lengths[groups], -1, 0), [[len(text.split())] for text in captions]
        return 10 / ORDERS * totals * np.exp((words - mean) ** 2 / (-2 * (CIDER_SIGMA**2 + variance)))

    def _common(self, clips: Sequence[Sequence[str]]) -> dict[int, float]:
        weights: dict[int, list[float]] = defaultdict(list)
        for captions in clips:
            own: dict[int, float] = defaultdict(float)
            for phrase, part, count in (entry for text in captions for entry in self._unit_vectors(text)):
                own[phrase] += count * part / len(captions)
            for phrase, weight in own.items():
                weights[phrase].append(weight)
        return {phrase: sum(some) / len(clips) for phrase, some in weights.items() if len(some) > 1}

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
