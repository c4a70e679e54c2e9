"""BLEU, ROUGE-L and CIDEr-D against references that are indexed once, for rewards and validation.

pycocoevalcap would work through every reference again on each call.
"""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from reelcap.pipeline.metrics.bleu import bleu_scores
from reelcap.pipeline.metrics.grams import GramIndex
from reelcap.pipeline.metrics.rouge import Rouge


class References:
    """Each video's references, by its id. All texts are tokens joined by spaces.

    Each method scores each caption against its video, as a fraction.
    """

    def __init__(self, references: Mapping[str, Sequence[str]]) -> None:
        self._rows = {video: row for row, video in enumerate(references)}
        self._index = GramIndex.of(list(references.values()))
        self._rouge = functools.cache(lambda video: Rouge(references[video]))

    def bleu4(self, videos: Sequence[str], captions: Sequence[str]) -> np.ndarray:
        counts = self._index.bleu_counts(captions, [self._rows[video] for video in videos])
        return np.array([bleu_scores(caption_counts)[-1] for caption_counts in counts])

    def rouge_l(self, videos: Sequence[str], captions: Sequence[str]) -> np.ndarray:
        return np.array([self._rouge(video)(caption) for video, caption in zip(videos, captions, strict=True)])

    def cider(self, videos: Sequence[str], captions: Sequence[str]) -> np.ndarray:
        """CIDEr-D, whose word weights come from all the videos' references."""
        return self._index.cider(captions, [self._rows[video] for video in videos])
