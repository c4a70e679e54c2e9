"""Consensus: of a beam's captions, the one that best fits what people wrote about the most similar training videos.

This is a minimum Bayes risk choice, with the neighbours' captions standing in for the unknown references.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import safetensors.numpy
import torch
from torch import Tensor
from torch.nn.functional import normalize

from reelcap.data.atomic import written_aside
from reelcap.data.text.scripts import spaced_out
from reelcap.pipeline.metrics.grams import GramIndex
from reelcap.pipeline.metrics.shared_phrases import SharedPhrases

TEMPERATURE = 0.05
"""A neighbour whose cosine is lower by this much counts 1/e as much."""
PARTNER_CHOICES = 64


@dataclass(frozen=True)
class Neighbours:
    vectors: Tensor
    """The model's summary of each training clip."""
    captions: SharedPhrases | GramIndex
    """Models from before format 4 have the index of whole captions."""

    @classmethod
    def of(cls, vectors: Tensor, captions: Sequence[Sequence[str]], sources: Sequence[str]) -> "Neighbours":
        """Each argument has one entry for each training clip. Clips of one source count as one video."""
        numbers = {source: number for number, source in enumerate(sources)}
        owners, directions = torch.tensor([numbers[one] for one in sources]), normalize(vectors - vectors.mean(dim=0))
        similar = []
        for some, theirs in zip(directions.split(1024), owners.split(1024), strict=True):
            cosines = (some @ directions.T).masked_fill_(theirs[:, None] == owners, -2)
            similar += cosines.topk(min(PARTNER_CHOICES, len(sources))).indices.tolist()
        return cls(vectors, SharedPhrases.of(captions, sources, similar))

    @property
    def is_empty(self) -> bool:
        return isinstance(self.captions, SharedPhrases) and not len(self.captions.places)

    def agreement(self, vectors: Tensor, candidates: Sequence[Sequence[str]], count: int) -> list[list[float]]:
        """Each video's candidates' mean CIDEr against the `count` videos nearest to it, the nearer weighing more."""
        centre, directions = self._directions
        cosines, nearest = (normalize(vectors - centre, dim=1) @ directions.T).topk(min(count, len(directions)))
        owners = [video for video, texts in enumerate(candidates) for _ in texts]
        ciders = self.captions.cider([text for texts in candidates for text in texts], nearest.numpy()[owners])
        means = iter((ciders * (cosines / TEMPERATURE).softmax(dim=1).numpy()[owners]).sum(axis=1).tolist())
        return [[next(means) for _ in texts] for texts in candidates]

    @cached_property
    def _directions(self) -> tuple[Tensor, Tensor]:
        centre = self.vectors.mean(dim=0)
        return centre, normalize(self.vectors - centre, dim=1)

    def save(self, path: Path) -> None:
        assert isinstance(self.captions, SharedPhrases), "a table of whole captions is only ever read"
        with written_aside(path) as aside:
            aside.write_bytes(safetensors.numpy.save({"vectors": self.vectors.numpy(), **self.captions.to_arrays()}))

    @classmethod
    def load(cls, path: Path) -> "Neighbours":
        arrays = safetensors.numpy.load_file(path)
        vectors = torch.from_numpy(arrays["vectors"])
        if "phrases" in arrays:
            return cls(vectors, SharedPhrases.from_arrays(arrays))
        if "captions" not in arrays:
            return cls(vectors, GramIndex.from_arrays(arrays))
        # Models before format 3 hold the captions' words, and format 1 each clause of an unspaced script as one.
        videos = json.loads(arrays["captions"].tobytes())
        return cls(vectors, GramIndex.of([[spaced_out(" ".join(words)) for words in video] for video in videos]))
