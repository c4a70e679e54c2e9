"""What release b20428d stored opens whole, and its seeded runs come out the same. `make_data.py` made the data.

Only that release's public names are used here. Never make the data again to get these to pass.
"""

import json
import shutil
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from reelcap.flows.main import end_to_end, evaluate, extract, train
from reelcap.flows.sweep import sweep
from reelcap.pipeline.training.loop import Trainer
from tests.support.commands import captioned

pytestmark = pytest.mark.usefixtures("released", "no_server")
each_model = pytest.mark.parametrize("model", ["sbat", "tdam"])
DATASET = [Path("captions.csv")], Path("clips")
OTHER_CPUS = 1e-3
"""Processors differ in the order in which they add, and training magnifies that."""


def read(path):
    return json.loads(Path(path).read_bytes())


def figures(run, phase):
    """Those that the release recorded."""
    epochs = [epoch for epoch in read(f"{run}/history.json")["epochs"] if epoch.pop("stage") == phase]
    return [{name: value for name, value in epoch.items() if name != "val_loss"} for epoch in epochs]


def captions_of(run):
    """Without consensus, whose table the release made in another way."""
    return [result.caption for result in captioned(run, ["clips"], overrides="search.neighbours=0")]


def computed():
    """Every shard, and every stage but the scores, which depend on whether Java is there."""
    paths = [*Path("cache").glob("features/*/*.h5"), *Path("cache").glob("stages/*/stage.json")]
    return {path: path.read_bytes() for path in paths if not path.parent.name.startswith("score")}


@each_model
def test_a_model_gives_the_same_captions(model):
    results = captioned(f"runs/{model}", ["clips"], n_best=3)
    for result, expected in zip(results, read("expected.json")[model], strict=True):
        assert [c.text for c in result.candidates] == [c["caption"] for c in expected["captions"]]
        probabilities = [c["probability"] for c in expected["captions"]]
        assert [c.probability for c in result.candidates] == pytest.approx(probabilities, rel=OTHER_CPUS)


@each_model
def test_a_config_trains_to_the_same_losses(model):
    shutil.rmtree("cache/stages")
    train(f"runs/{model}/config.toml", *DATASET, Path("again"), ["step2.epochs=0"])
    expected = figures(f"runs/{model}", "step 1")
    assert len(expected) == 8
    assert figures("again", "step 1") == [pytest.approx(epoch, rel=OTHER_CPUS) for epoch in expected]


@each_model
def test_step_2_gives_the_same_losses_rewards_and_captions(model):
    """From the release's own first phase, since this one magnifies the last bits in which processors differ."""
    for stage in [*Path("cache/stages").glob("step2-*"), *Path("cache/stages").glob("predict-*")]:
        shutil.rmtree(stage)
    end_to_end(f"runs/{model}/config.toml", *DATASET, Path("again"))
    expected = figures(f"runs/{model}", "step 2")
    assert len(expected) == 2
    assert figures("again", "step 2") == [pytest.approx(epoch, rel=OTHER_CPUS) for epoch in expected]
    assert captions_of("again") == captions_of(f"runs/{model}")


def test_the_store_the_training_and_the_runs_folder_are_reused_and_the_captions_table_is_replaced(monkeypatch):
    before, weights = computed(), Path("runs/sbat/model/weights.safetensors").read_bytes()
    history, table = read("runs/sbat/history.json"), Path("runs/sbat/model/neighbours.safetensors")
    assert "captions" in load_file(table)
    result = extract("settings.toml", Path("clips"))
    assert (result.extracted, result.cached, result.failed) == (0, 12, [])
    with monkeypatch.context() as changed:
        changed.delattr(Trainer, "update")
        end_to_end("runs/sbat/config.toml", *DATASET, Path("runs/sbat"))  # without overwrite, so the marker must agree
        train("runs/sbat/config.toml", *DATASET, Path("own"), ["step2.keep=own"])
    assert {
        path: content for path, content in computed().items() if "stages" not in path.parts or path in before
    } == before
    # Step 2 only tied, so the run now has step 1's weights, and step 2's own are one setting away.
    first_phase = Path("cache/stages/train-3b7d9c3d70aae455455473d2/weights.safetensors")
    assert Path("runs/sbat/model/weights.safetensors").read_bytes() == first_phase.read_bytes()
    assert Path("own/model/weights.safetensors").read_bytes() == weights
    assert read("runs/sbat/history.json")["epochs"] == history["epochs"]
    assert "captions" not in load_file(table)

    monkeypatch.setattr(Trainer, "update", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        end_to_end("runs/sbat/config.toml", *DATASET, Path("runs/sbat"), redo="train")


def test_new_videos_join_the_store():
    Path("clips/new.mp4").write_bytes(Path("clips/clip01.mp4").read_bytes() + b"\0\0\0\x08free")
    result = extract("settings.toml", Path("clips"))
    assert (result.extracted, result.cached, len(list(Path("cache/features").iterdir()))) == (1, 12, 2)


def test_a_checkpoint_is_resumed():
    import torch

    # A mark in the finished epoch's figures shows that it was not trained again.
    (path,) = Path("cache/stages").glob("*/checkpoint.pt")
    saved = torch.load(path)
    saved["progress"]["history"][0]["loss"] = 1234.0
    torch.save(saved, path)
    train("runs/tdam/config.toml", *DATASET, Path("resumed"), ["seed=1", "step2.epochs=0"])
    losses = [epoch["loss"] for epoch in read("resumed/history.json")["epochs"]]
    assert losses == pytest.approx([1234.0, *read("expected.json")["resumed_losses"][1:]], rel=OTHER_CPUS)


def test_a_model_is_scored_as_it_was_and_can_be_fine_tuned():
    expected, scores = read("runs/tdam/metrics.json"), evaluate(Path("runs/tdam"), *DATASET, Path("scored"))[""].scores
    del expected["test"]["METEOR"]
    assert scores["test"] == pytest.approx(expected["test"])
    assert expected.keys() <= read("scored/metrics.json").keys()
    overrides = ["train.start_from=runs/tdam", "train.epochs=1", "train.learning_rate=0", "step2.epochs=0"]
    end_to_end("runs/tdam/config.toml", *DATASET, Path("tuned"), overrides)
    assert captions_of("tuned") == captions_of("runs/tdam")


def test_a_sweep_file_runs():
    assert [row.name for row in sweep("sweep.toml", *DATASET, Path("table")).rows] == ["1", "3"]
