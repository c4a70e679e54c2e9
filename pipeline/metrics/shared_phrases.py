"""What each training clip's captions have in common with another video's, from which CIDEr-D against it is estimated.

A clip keeps only those words and phrases that one partner, a clip of another video, has too. With several partners, a
sentence that only this clip has could be pieced together from their phrases.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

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
    """For each place, the phrase's mean part in the clip's captions, rounded to hide which share a caption."""
    lengths: np.ndarray
    """(clips, 2): the mean and the variance of the captions' lengths."""

    @classmethod
    def of(cls, clips: Sequence[Sequence[str]], videos: Sequence[str], similar: Sequence[Sequence[int]]) -> Self:
        """The table of some clips. Each has its captions, its video, and the clips among which to choose a partner."""
        phrases, rarities = _phrases_of_two_videos(clips, videos)
        vectors = _UnitVectors(phrases, rarities)
        kept = _kept_weights([vectors.mean_weights(captions) for captions in clips], videos, similar)
        single_words = {place for place, phrase in enumerate(phrases) if " " not in phrase}
        listed = sorted(single_words | {phrase for _, phrase in kept})
        owners, kept_phrases = np.array(list(kept), np.int64).reshape(-1, 2).T
        lengths_by_clip = ([len(text.split()) for text in captions] for captions in clips)
        return cls(
            phrases=[phrases[place] for place in listed],
            rarities=rarities[[*listed, -1]],
            places=owners * (len(listed) + 1) + np.searchsorted(listed, kept_phrases),
            weights=np.array(list(kept.values()), np.float16),
            lengths=np.array([(np.mean(lengths), np.var(lengths)) for lengths in lengths_by_clip], np.float32),
        )

    def cider(self, captions: Sequence[str], clips: np.ndarray) -> np.ndarray:
        """An estimate of each caption's CIDEr-D against each clip in its row of `clips`.

        No count is clipped, since none is kept.
        """
        overlaps = np.zeros(clips.shape)
        for row, caption in enumerate(captions):
            overlaps[row] = self._overlaps(caption, clips[row])
        mean, variance = np.moveaxis(self.lengths[clips], -1, 0)
        words = [[len(text.split())] for text in captions]
        return 10 / ORDERS * overlaps * np.exp((words - mean) ** 2 / (-2 * (CIDER_SIGMA**2 + variance)))

    def _overlaps(self, caption: str, clips: np.ndarray) -> np.ndarray:
        """The dot product of a caption's unit vectors with the weights that each of the clips keeps."""
        vector = {entry.phrase: entry.part for entry in self._vectors.entries(caption)}
        if not vector or not len(self.places):
            return np.zeros(len(clips))
        wanted = clips[:, None] * len(self.rarities) + list(vector)
        nearest = self.places.searchsorted(wanted).clip(max=len(self.places) - 1)
        weights = np.where(self.places[nearest] == wanted, self.weights[nearest], 0)
        return weights @ list(vector.values())

    @cached_property
    def _vectors(self) -> "_UnitVectors":
        return _UnitVectors(self.phrases, self.rarities)

    def to_arrays(self) -> dict[str, np.ndarray]:
        numbers = {name: getattr(self, name) for name in ("rarities", "places", "weights", "lengths")}
        return {"phrases": np.frombuffer("\n".join(self.phrases).encode(), np.uint8), **numbers}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        phrases = arrays["phrases"].tobytes().decode().splitlines()
        return cls(phrases, *(arrays[name] for name in ("rarities", "places", "weights", "lengths")))


class _Entry(NamedTuple):
    """One phrase of a caption."""

    phrase: int
    part: float
    """One occurrence's part in the unit tf-idf vector of the caption's phrases of this length."""
    occurrences: int


class _UnitVectors:
    """Makes captions' tf-idf vectors from some phrases and their rarities, the last of which is for any other."""

    def __init__(self, phrases: Sequence[str], rarities: np.ndarray) -> None:
        self._known = dict(zip(phrases, enumerate(rarities.tolist()), strict=False))
        """By its text, each phrase's id and rarity."""
        self._unknown = -1, float(rarities[-1])

    def entries(self, caption: str) -> Iterator[_Entry]:
        """The caption's known phrases. Unknown ones only add to their vector's length."""
        for counts in _phrases(caption):
            terms = [(*self._known.get(text, self._unknown), count) for text, count in counts.items()]
            norm = math.hypot(*(rarity * count for _, rarity, count in terms)) or 1
            for phrase, rarity, count in terms:
                if phrase >= 0:
                    yield _Entry(phrase, rarity / norm, count)

    def mean_weights(self, captions: Sequence[str]) -> dict[int, float]:
        """By phrase, its mean part in the captions' vectors. A phrase that weighs nothing is left out."""
        weights: dict[int, float] = defaultdict(float)
        for caption in captions:
            for entry in self.entries(caption):
                weights[entry.phrase] += entry.occurrences * entry.part / len(captions)
        return {phrase: weight for phrase, weight in weights.items() if weight > 0}


def _phrases_of_two_videos(clips: Sequence[Sequence[str]], videos: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The sorted phrases that at least two videos have, and their rarities followed by that of any other phrase."""
    clips_with: Counter[str] = Counter()
    first_video: dict[str, str] = {}
    shared = set()
    for captions, video in zip(clips, videos, strict=True):
        clip_phrases = {phrase for caption in captions for counts in _phrases(caption) for phrase in counts}
        clips_with.update(clip_phrases)
        for phrase in clip_phrases:
            if first_video.setdefault(phrase, video) != video:
                shared.add(phrase)
    phrases = sorted(shared)
    clip_counts = [clips_with[phrase] for phrase in phrases]
    return phrases, np.log(len(clips) / np.array([*clip_counts, 1], np.float32))


def _kept_weights(
    clips: Sequence[Mapping[int, float]], videos: Sequence[str], similar: Sequence[Sequence[int]]
) -> dict[tuple[int, int], float]:
    """By clip and phrase, the weights of what each clip shares with its partner, rounded to powers of the root of 2.

    Its partner is the similar clip, of another video, with which it shares the greatest weight.
    """
    kept = {}
    for clip, weights in enumerate(clips):
        overlaps = (weights.keys() & clips[other].keys() for other in similar[clip] if videos[other] != videos[clip])
        shared = max(overlaps, key=lambda phrases: math.hypot(*map(weights.__getitem__, phrases)), default=())
        for phrase in sorted(shared):
            kept[clip, phrase] = 2 ** (round(2 * math.log2(weights[phrase])) / 2)
    return kept


def _phrases(text: str) -> Iterator[Counter[str]]:
    """The counts of a text's phrases, for each length in turn."""
    words = text.split()
    for size in range(1, ORDERS + 1):
        yield Counter(" ".join(words[at : at + size]) for at in range(len(words) - size + 1))
