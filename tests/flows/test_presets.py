"""The presets through their real networks, with real weights or with seeded ones that are loaded in the same way."""

import json

import numpy as np
import pytest
import torch

from reelcap.data.store.store import Store
from reelcap.flows.main import end_to_end
from reelcap.models.sbat.config import SbatConfig
from reelcap.pipeline.devices.choice import choose_device, computes_bf16
from reelcap.pipeline.model_folder.card import ModelCard
from reelcap.pipeline.tools.fetch import fetch_all
from tests.support.checkpoints import write_seeded
from tests.support.commands import captioned
from tests.support.kinetics_weights import ARCHIVE, write_kinetics_checkpoint

pytestmark = pytest.mark.slow
BRIEFLY = ["limit=6", "train.epochs=1", "train.max_steps=2", "words.min_count=1", "extract.precision=fast"]


def seeded(names, folder):
    return [f"extract.weights.{name}={write_seeded(name, folder / name)}" for name in names]


def test_both_runs_end_to_end_through_all_four_networks(tiny, tmp_path):
    weights = seeded(["inception_resnet_v2.tf_in1k", "i3d", "c3d", "vggish"], tmp_path / "weights")
    overrides = [*weights, *BRIEFLY, "models.sbat.steps=2", "models.tdam.steps=1"]
    results = end_to_end("both", [tiny.captions], tiny.videos, tmp_path / "out", overrides, tiny.cache)
    assert {name: result.videos["test"]["scored"] for name, result in results.items()} == {"sbat": 2, "tdam": 2}
    assert ModelCard.load(tmp_path / "out/sbat/model").sizes.streams == (1536, 2048)
    assert ModelCard.load(tmp_path / "out/tdam/model").sizes.streams == (1536, 4096, 128)
    assert "Seeded random weights" in (tmp_path / "out/tdam/report.html").read_text()
    [result] = captioned(tmp_path / "out/tdam", [tiny.videos / "clip11.mp4"], cache=tiny.cache)
    assert result.caption == json.loads((tmp_path / "out/tdam/predictions.json").read_bytes())[1]["caption"]


def msvd(shared):
    return sorted((shared / "msvd").glob("*.txt")), shared / "msvd" / "YouTubeClips"


def test_tdam_msvd_runs_at_full_size_on_real_clips_and_rescales_c3d(shared, tiny, tmp_path):
    networks = ["inception_v3.tf_in1k", "c3d"]
    overrides = [*seeded(networks, tmp_path / "weights"), *BRIEFLY, "steps=2", "step2.epochs=1"]
    end_to_end("tdam-msvd", *msvd(shared), tmp_path / "out", overrides, tiny.cache)
    card, metrics = ModelCard.load(tmp_path / "out/model"), json.loads((tmp_path / "out/metrics.json").read_bytes())
    assert (card.config.width, card.sizes.streams, metrics["seeded_weights"]) == (512, (2048, 4096), networks)
    assert metrics["videos"]["test"]["scored"] == 2
    assert "The features of c3d are multiplied by 0." in (tmp_path / "out/report.html").read_text()


@pytest.mark.skipif(not ARCHIVE.is_file(), reason="needs the weights that .ci/fetch-test-weights downloads")
def test_sbat_msvd_runs_as_published_from_the_original_clips_to_its_report(shared, tiny, tmp_path):
    """Its own 80 steps, size and networks, with real weights. Only the training is cut short."""
    if not computes_bf16(choose_device()):
        pytest.skip("takes an hour on a CPU without bf16")
    overrides = [
        f"extract.weights.i3d-inception={write_kinetics_checkpoint(tmp_path)}",
        f"words.vectors={shared / 'word-vectors' / 'word2vec_300d.txt'}",
        *("extract.precision=fast", "train.precision=fast", "train.epochs=2", "train.max_steps=4"),
    ]
    if failures := fetch_all("sbat-msvd", overrides, tiny.cache).failures:
        pytest.skip(f"the hub does not serve it here: {failures[0]}")
    (results,) = end_to_end("sbat-msvd", *msvd(shared), out := tmp_path / "out", overrides, tiny.cache).values()

    card, metrics = ModelCard.load(out / "model"), json.loads((out / "metrics.json").read_bytes())
    assert (card.config, card.sizes.steps, card.sizes.streams) == (SbatConfig(), 80, (1536, 1024))
    assert not metrics["seeded_weights"] and [results.videos[split]["scored"] for split in ("val", "test")] == [4, 8]
    first, second = json.loads((out / "history.json").read_bytes())["epochs"]
    assert second["loss"] < first["loss"]
    predictions = json.loads((out / "predictions.json").read_bytes())
    assert len(predictions) == 8 and all(row["caption"] in (out / "report.html").read_text() for row in predictions)
    for identity in card.streams:  # a clip's two halves are more alike than two clips are
        store = Store(tiny.cache, identity)
        halves = torch.tensor(np.array([store.read(key) for key in store.places])).view(30, 2, 40, -1).mean(dim=2)
        nearest = torch.cosine_similarity(halves[:, None, 0], halves[:, 1], dim=-1).argmax(dim=1)
        assert (nearest == torch.arange(30)).sum() >= 24
