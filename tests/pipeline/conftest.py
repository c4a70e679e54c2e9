import shutil
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def extracted(dataset, tmp_path_factory):
    # Imported here so that this folder's GPU tests run without the decoders.
    from reelcap.pipeline.settings.loading import load_settings
    from tests.support.tiny_dataset import corpus_of

    cache = tmp_path_factory.mktemp("cache")
    corpus = corpus_of(load_settings(dataset.preset), dataset.videos, dataset.captions, cache)
    return SimpleNamespace(**vars(dataset), corpus=corpus, cache=cache)


@pytest.fixture
def tiny(extracted, tmp_path):
    """The tiny dataset, with a cache of this test's own that holds its features."""
    from reelcap.pipeline.settings.loading import load_settings

    cache = shutil.copytree(extracted.cache, tmp_path / "cache")
    return SimpleNamespace(
        **vars(extracted) | {"cache": cache, "settings": lambda *o: load_settings(extracted.preset, o)}
    )
