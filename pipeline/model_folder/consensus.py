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
"""A clip keeps the phrases that it shares with one partner, which is among this many of the most similar clips."""
_CLIPS_AT_ONCE = 1024


@dataclass(frozen=True)
class Neighbours:
    """A model's table of its training clips: a vector of each, and an index of what was written about it."""

    vectors: Tensor
    """The model's summary of each training clip."""
    captions: SharedPhrases | GramIndex
    """The phrases that similar videos share. A model from before format 4 has an index of whole captions instead."""

    @classmethod
    def of(cls, vectors: Tensor, captions: Sequence[Sequence[str]], videos: Sequence[str]) -> "Neighbours":
        """The table of the training clips, for each of which every argument has an entry, such as its video's name."""
        numbers = {video: number for number, video in enumerate(videos)}
        video_numbers = torch.tensor([numbers[video] for video in videos])
        directions = normalize(vectors - vectors.mean(dim=0))
        similar = []
        for batch, batch_videos in zip(
            directions.split(_CLIPS_AT_ONCE), video_numbers.split(_CLIPS_AT_ONCE), strict=True
        ):
            is_same_video = batch_videos[:, None] == video_numbers
            cosines = (batch @ directions.T).masked_fill_(is_same_video, -2)  # below any real cosine
            similar += cosines.topk(min(PARTNER_CHOICES, len(videos))).indices.tolist()
        return cls(vectors, SharedPhrases.of(captions, videos, similar))

    @property
    def is_empty(self) -> bool:
        """Whether the training videos share no phrase, so that there is nothing to agree with."""
        return isinstance(self.captions, SharedPhrases) and not len(self.captions.places)

    def agreement(self, vectors: Tensor, candidates: Sequence[Sequence[str]], count: int) -> list[list[float]]:
        """Each video's candidates' mean CIDEr against the `count` videos nearest to it, the nearer weighing more."""
        centre, directions = self._directions
        cosines = normalize(vectors - centre, dim=1) @ directions.T  # (videos, training clips)
        cosines, nearest = cosines.topk(min(count, len(directions)))  # (videos, count)
        shares = (cosines / TEMPERATURE).softmax(dim=1)
        all_texts = [text for texts in candidates for text in texts]
        video_of_text = [video for video, texts in enumerate(candidates) for _ in texts]
        ciders = self.captions.cider(all_texts, nearest.numpy()[video_of_text])  # (texts, count)
        means = iter((ciders * shares.numpy()[video_of_text]).sum(axis=1).tolist())
        return [[next(means) for _ in texts] for texts in candidates]

    @cached_property
    def _directions(self) -> tuple[Tensor, Tensor]:
        """The mean of the training clips' vectors, and each clip's direction from it."""
        centre = self.vectors.mean(dim=0)
        return centre, normalize(self.vectors - centre, dim=1)

    def save(self, path: Path) -> None:
        assert isinstance(self.captions, SharedPhrases), "a table of whole captions is only ever read"
        with written_aside(path) as aside:
            aside.write_bytes(safetensors.numpy.save({"vectors": self.vectors.numpy(), **self.captions.to_arrays()}))

    @classmethod
    def load(cls, path: Path) -> "Neighbours":
        """The table in a file of any format that a release has written."""
        arrays = safetensors.numpy.load_file(path)
        vectors = torch.from_numpy(arrays["vectors"])
        if "phrases" in arrays:
            return cls(vectors, SharedPhrases.from_arrays(arrays))
        if "captions" not in arrays:
            return cls(vectors, GramIndex.from_arrays(arrays))
        # Models before format 3 hold the captions' words, and format 1 each clause of an unspaced script as one.
        videos = json.loads(arrays["captions"].tobytes())
        return cls(vectors, GramIndex.of([[spaced_out(" ".join(words)) for words in video] for video in videos]))
