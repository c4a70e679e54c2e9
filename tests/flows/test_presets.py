"""The presets through their real networks, at a few steps, with seeded weights that are loaded as a user's would be."""

import json

import pytest

from flows.main import end_to_end
from pipeline.caption import caption_videos
from pipeline.captioning.card import ModelCard
from tests.support.checkpoints import write_seeded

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
    [result] = caption_videos(tmp_path / "out/tdam", [tiny.videos / "clip11.mp4"], cache=tiny.cache)
    assert result.caption == json.loads((tmp_path / "out/tdam/predictions.json").read_bytes())[1]["caption"]


@pytest.mark.parametrize(
    ("preset", "networks", "widths", "extra"),
    [
        ("sbat-msvd", ["inception_resnet_v2.tf_in1k", "i3d-inception"], (1536, 1024), []),
        ("tdam-msvd", ["inception_v3.tf_in1k", "c3d"], (2048, 4096), ["step2.epochs=1"]),
    ],
)
def test_the_msvd_presets_run_at_full_size_on_real_clips(shared, tiny, tmp_path, preset, networks, widths, extra):
    vectors = [f"words.vectors={shared / 'word-vectors' / 'word2vec_300d.txt'}"] * (preset == "sbat-msvd")
    overrides = [*seeded(networks, tmp_path / "weights"), *BRIEFLY, "steps=2", *vectors, *extra]
    captions, videos = sorted((shared / "msvd").glob("*.txt")), shared / "msvd" / "YouTubeClips"
    end_to_end(preset, captions, videos, tmp_path / "out", overrides, tiny.cache)
    card, metrics = ModelCard.load(tmp_path / "out/model"), json.loads((tmp_path / "out/metrics.json").read_bytes())
    assert (card.config.width, card.sizes.streams, metrics["seeded_weights"]) == (512, widths, networks)
    assert metrics["videos"]["test"]["scored"] == 2
