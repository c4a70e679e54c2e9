"""Minimum Bayes risk: of a model's best captions, the one that agrees most with its other ideas of the video.

People describe one video in many ways, and CIDEr rewards what their sentences share. Captions sampled from the
model stand in for those sentences.
"""

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from data.atomic import write_text
from pipeline.metrics.prepared import Gram, IndexedVideo, Tokens, count_grams


@dataclass(frozen=True)
class Frequencies:
    """How many training videos have each n-gram in their captions: CIDEr's word weights."""

    videos: int
    counts: dict[str, int]
    """Only of n-grams in two videos or more; CIDEr weighs the rest alike."""

    @classmethod
    def of(cls, references: Iterable[Sequence[Tokens]]) -> "Frequencies":
        counts: Counter[Gram] = Counter()
        videos = 0
        for captions in references:
            counts.update({gram for caption in captions for gram in count_grams(caption)})
            videos += 1
        return cls(videos, dict(sorted((" ".join(gram), count) for gram, count in counts.items() if count > 1)))

    @cached_property
    def rarity(self) -> dict[Gram, float]:
        return {tuple(gram.split(" ")): math.log(self.videos / count) for gram, count in self.counts.items()}

    def agreement(self, candidates: Sequence[Tokens], samples: Sequence[Tokens]) -> list[float]:
        """Each candidate's CIDEr with the samples as its references."""
        video, unseen = IndexedVideo(samples, {}), math.log(self.videos)
        norms = video.inverse_norms(self.rarity, unseen)
        return [video.cider(candidate, self.rarity, unseen, norms) for candidate in candidates]

    def save(self, path: Path) -> None:
        write_text(path, json.dumps(asdict(self), ensure_ascii=False))

    @classmethod
    def load(cls, path: Path) -> "Frequencies":
        return cls(**json.loads(path.read_bytes()))
