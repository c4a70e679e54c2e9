"""A store of seeded features, in the shapes of the papers' presets on MSR-VTT."""

import numpy as np

from reelcap.data.store.identity import Identity
from reelcap.data.store.shards import StoredVideo
from reelcap.data.store.store import Store
from reelcap.pipeline.features.stored import Manifest, open_features
from reelcap.pipeline.settings.extract import GROUP_SIZE

SHAPES = {"sbat": (80, (1536, 1024)), "tdam": (60, (2048, 4096, 128))}
"""The steps, and each stream's width."""
BATCH_SIZES = {"sbat": 32, "tdam": 64}


def generate(model, videos, cache):
    """Each stream's store, and its features by id. A shard holds one group of videos, as after extraction."""
    steps, widths = SHAPES[model]
    ids = list(map(str, range(videos)))
    group = GROUP_SIZE
    stores = []
    for number, width in enumerate(widths):
        store = Store(cache, Identity(f"{model}-{number}", steps, "", "", 1))
        values = np.random.default_rng(number).standard_normal((group, steps, width), np.float32)
        for start in range(0, videos, group):
            store.write([StoredVideo(*row) for row in zip(ids[start : start + group], values, strict=False)], "fp32")
        stores.append(store)
    return stores, opened(stores, cache)


def opened(stores, cache):
    manifests = (
        Manifest(store.identity, store.width, {key: key for key in sorted(store.places, key=int)}) for store in stores
    )
    return [open_features(manifest, cache) for manifest in manifests]
