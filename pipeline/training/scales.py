"""Rescaling a stream whose numbers are so large that a model would hardly see the others. No torch here."""

import math
from functools import lru_cache
from pathlib import Path

import numpy as np

from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.stored import open_features
from reelcap.pipeline.settings.records import Settings

SWAMPING_RATIO = 10
SAMPLE_VIDEOS = 64


def stream_scales(settings: Settings, corpus: Corpus, cache: Path) -> dict[int, float]:
    """The factor for each stream that needs one, by its position.

    The stream whose size is nearest to 1 stays as it is, and those that are far from it are brought to its size.
    """
    if settings.inputs.standardise or not settings.train.rescale_streams or len(corpus.manifests) < 2:
        return {}
    sizes = _sizes(corpus, cache)
    if not sizes or max(sizes.values()) < SWAMPING_RATIO * min(sizes.values()):
        return {}
    usual = min(sizes.values(), key=lambda size: abs(math.log(size)))
    scales = {}
    for stream, size in sizes.items():
        if max(size / usual, usual / size) ** 2 >= SWAMPING_RATIO:
            scales[stream] = float(f"{usual / size:.2g}")  # rounded, since it goes into training's key
    return scales


@lru_cache(maxsize=4)
def _sizes(corpus: Corpus, cache: Path) -> dict[int, float]:
    """Each stream's root mean square, by its position, over videos spread through the training split.

    A video that has only zeros, as the sound of a silent one does, is not counted.
    """
    clips = corpus.clips["train"]
    sample = clips[:: max(1, len(clips) // SAMPLE_VIDEOS)]
    sizes = {}
    for stream, manifest in enumerate(corpus.manifests):
        features = open_features(manifest, cache)
        mean_squares = [np.square(features[clip.id], dtype=np.float64).mean() for clip in sample]
        if not_zero := [mean_square for mean_square in mean_squares if mean_square]:
            sizes[stream] = math.sqrt(np.mean(not_zero))
    return sizes
