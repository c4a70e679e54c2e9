import math
import threading

import numpy as np
import pytest
import torch

from reelcap.data.store.identity import Identity
from reelcap.data.store.shards import DamagedShard, StoredVideo
from reelcap.data.store.store import Store
from reelcap.pipeline.features.stored import Manifest, open_features
from reelcap.pipeline.training.feeding import bank as banks
from reelcap.pipeline.training.feeding.bank import FeatureBank

VALUES = np.random.default_rng(0).normal(3, 2, size=(70, 4, 5)).astype(np.float32)
IDS = list(map(str, range(70)))


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path, Identity("a", 4, "", "", 1))
    for start in (0, 40):
        store.write([StoredVideo(*row) for row in zip(IDS[start : start + 40], VALUES[start:], strict=False)], "fp32")
    return store


def bank_of(store, device, most_bytes):
    stored = open_features(Manifest(store.identity, 5, dict(zip(IDS, IDS, strict=True))), store.folder.parents[1])
    negated = dict(zip(IDS, -VALUES[..., :2], strict=True))
    return FeatureBank([stored, negated], {video: int(video) for video in IDS}, torch.device(device), most_bytes)


@pytest.mark.parametrize(
    ("device", "place"),
    [
        ("cpu", "host"),
        ("cpu", "store"),
        *(pytest.param("cuda", p, marks=pytest.mark.gpu) for p in ("device", "host", "store")),
    ],
)
def test_batches_are_the_same_wherever_the_features_are_kept(store, device, place, monkeypatch):
    if place == "host":
        monkeypatch.setattr(banks, "free_bytes", lambda where: 1e9 * (where.type == "cpu"))
    bank, draws = bank_of(store, device, 0 if place == "store" else math.inf), np.random.default_rng(1)
    assert bank.place == place
    batches = [draws.integers(70, size=draws.integers(1, 9)).tolist() for _ in range(40)]
    for rows, videos in zip(batches, bank.serve(batches), strict=True):
        assert (videos.ids, videos.categories.tolist()) == (list(map(str, rows)), rows)
        np.testing.assert_array_equal(videos.streams[0].cpu(), VALUES[rows])
        np.testing.assert_array_equal(videos.streams[1].cpu(), -VALUES[rows, :, :2])
    statistics = torch.stack(bank.statistics()).cpu()[:, :5]
    np.testing.assert_allclose(statistics, [VALUES.mean((0, 1)), VALUES.std((0, 1))], rtol=1e-5)


def test_features_that_would_fill_the_memory_stay_in_the_store(store, monkeypatch):
    monkeypatch.setattr(banks, "free_bytes", lambda device: 1.5 * VALUES.nbytes)
    assert bank_of(store, "cpu", math.inf).place == "store"


def test_the_next_batch_is_read_before_it_is_asked_for():
    class Watched(dict):
        def __getitem__(self, video):
            if video == "2":
                read.set()
            return super().__getitem__(video)

    read = threading.Event()
    bank = FeatureBank([Watched(zip(IDS, VALUES, strict=True))], dict.fromkeys(IDS, 0), torch.device("cpu"))
    batches = bank.serve([[1], [2]])
    next(batches)
    assert read.wait(60)


def test_damage_that_a_reader_finds_reaches_the_training_thread_and_leaves_no_reader(store):
    bank, shard = bank_of(store, "cpu", 0), store.places["69"][0]
    shard.write_bytes(shard.read_bytes().replace(VALUES[69].tobytes(), VALUES[69, ::-1].tobytes()))
    with pytest.raises(DamagedShard):
        list(bank.batches(8))
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("feature-reader")]
