"""Consensus: of a beam's captions, the one that best fits what people wrote about the most similar training videos.

This is a minimum Bayes risk choice, with the neighbours' captions standing in for the unknown references.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor
from torch.nn.functional import normalize

from data.atomic import written_aside
from pipeline.metrics.prepared import References, Tokens

TEMPERATURE = 0.05
"""A neighbour whose cosine is lower by this much counts 1/e as much."""


@dataclass(frozen=True)
class Neighbours:
    vectors: Tensor
    """(training videos, all widths): the model's inputs, averaged over the steps."""
    captions: Sequence[Sequence[Tokens]]

    def agreement(self, vector: Tensor, candidates: Sequence[Tokens], count: int) -> list[float]:
        """Each candidate's mean CIDEr against the `count` videos nearest to `vector`, the nearer weighing more."""
        centre, directions = self._directions
        cosines, nearest = (directions @ normalize(vector - centre, dim=0)).topk(min(count, len(directions)))
        weighted = list(zip((cosines / TEMPERATURE).softmax(dim=0).tolist(), nearest.tolist(), strict=True))
        return [sum(weight * self._references.cider(str(row), c) for weight, row in weighted) for c in candidates]

    @cached_property
    def _directions(self) -> tuple[Tensor, Tensor]:
        centre = self.vectors.mean(dim=0)
        return centre, normalize(self.vectors - centre, dim=1)

    @cached_property
    def _references(self) -> References:
        return References({str(row): captions for row, captions in enumerate(self.captions)})

    def save(self, path: Path) -> None:
        text = torch.frombuffer(bytearray(json.dumps(self.captions).encode()), dtype=torch.uint8)
        with written_aside(path) as aside:
            aside.write_bytes(safetensors.torch.save({"vectors": self.vectors, "captions": text}))

    @classmethod
    def load(cls, path: Path) -> "Neighbours":
        tensors = safetensors.torch.load_file(path)
        return cls(tensors["vectors"], json.loads(tensors["captions"].numpy().tobytes()))
