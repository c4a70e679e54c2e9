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

from data.atomic import written_aside
from data.text.scripts import spaced_out
from pipeline.metrics.grams import GramIndex
from pipeline.metrics.shared_phrases import SharedPhrases

TEMPERATURE = 0.05
"""A neighbour whose cosine is lower by this much counts 1/e as much."""
GROUP_CLIPS = 3
_CANDIDATES = 32


@dataclass(frozen=True)
class Neighbours:
    """A row is a small group of similar training clips. In a model from before format 4, it is one clip."""

    vectors: Tensor
    """The mean of the model's summaries of each row's clips."""
    captions: SharedPhrases | GramIndex

    @classmethod
    def of(cls, vectors: Tensor, captions: Sequence[Sequence[str]], files: Sequence[str]) -> "Neighbours":
        """Each argument has one entry for each training clip."""
        groups = similar_groups(normalize(vectors - vectors.mean(dim=0), dim=1), files)
        means = [vectors[group].mean(dim=0) for group in groups]
        return cls(torch.stack(means) if means else vectors[:0], SharedPhrases.of(captions, files, groups))

    def agreement(self, vectors: Tensor, candidates: Sequence[Sequence[str]], count: int) -> list[list[float]]:
        """Each video's candidates' mean CIDEr against the `count` rows nearest to it, the nearer weighing more."""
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


def similar_groups(directions: Tensor, files: Sequence[str]) -> list[list[int]]:
    """Each clip is in at most one, and each has clips of different files. The closest clips are joined first."""
    groups: list[list[int]] = []
    numbers = {file: number for number, file in enumerate(dict.fromkeys(files))}
    owners, left = torch.tensor([numbers[file] for file in files]), torch.arange(len(files))
    while len(owners[left].unique()) > 1:
        parts, count, among = [], min(_CANDIDATES, len(left)), directions[left].T
        for some in left.split(1024):
            cosines = (directions[some] @ among).masked_fill_(owners[some, None] == owners[left], -2)
            parts.append(cosines.topk(count))
        cosines, nearest = (torch.cat(part) for part in zip(*parts, strict=True))
        free, before = set(left.tolist()), len(groups)
        for at in cosines[:, : GROUP_CLIPS - 1].sum(dim=1).argsort(descending=True, stable=True).tolist():
            by_file: dict[str, int] = {}
            for row in [int(left[at]), *left[nearest[at]].tolist()] if int(left[at]) in free else ():
                if row in free and len(by_file) < GROUP_CLIPS:
                    by_file.setdefault(files[row], row)
            if len(by_file) == GROUP_CLIPS or (len(by_file) > 1 and len(groups) == before):
                groups.append(list(by_file.values()))
                free -= set(groups[-1])
        left = torch.tensor(sorted(free), dtype=torch.long)
    return groups
