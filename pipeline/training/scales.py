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
    far = {at: size for at, size in sizes.items() if max(size / usual, usual / size) ** 2 >= SWAMPING_RATIO}
    return {at: float(f"{usual / size:.2g}") for at, size in far.items()}


@lru_cache(maxsize=4)
def _sizes(corpus: Corpus, cache: Path) -> dict[int, float]:
    """Each stream's root mean square, over videos spread through the training split.

    A video that has only zeros, as the sound of a silent one does, is not counted.
    """
    clips, sizes = corpus.clips["train"], {}
    for at, manifest in enumerate(corpus.manifests):
        features = open_features(manifest, cache)
        sample = (features[clip.id] for clip in clips[:: max(1, len(clips) // SAMPLE_VIDEOS)])
        if squares := [square for one in sample if (square := np.square(one, dtype=np.float64).mean())]:
            sizes[at] = math.sqrt(np.mean(squares))
    return sizes
