"""A model's folder and a run's report can be passed on without telling where anything lies."""

import shutil

import numpy as np
import pytest

import reelcap
from reelcap.data.errors import InputError
from reelcap.pipeline.settings.loading import load_settings
from tests.support.checkpoints import write_tiny_siglip


def naming(folder, run):
    files = [*(run / "model").iterdir(), run / "report.html"]
    return [file.name for file in files if str(folder).encode() in file.read_bytes()]


def test_a_fine_tuned_model_does_not_say_where_it_came_from(tiny, tmp_path):
    tiny.run(f"train.start_from={tiny.out}", "train.epochs=1", out=tmp_path / "tuned")
    assert naming(tmp_path, tmp_path / "tuned") == []
    assert "trained on 8 clips" in (tmp_path / "tuned/report.html").read_text()
    assert str(tiny.out) in (tmp_path / "tuned/config.toml").read_text()  # with which the run can be repeated
    alone = shutil.copytree(tmp_path / "tuned/model", tmp_path / "sent/model")
    assert reelcap.load(alone, cache=tiny.cache).caption(tiny.videos / "clip00.mp4")[0].caption


@pytest.mark.filterwarnings("ignore:Seeded random weights")
def test_a_model_finds_its_own_weights_in_its_run_and_asks_for_them_elsewhere(tiny, tmp_path):
    pytest.importorskip("transformers")
    write_tiny_siglip(weights := tmp_path / "my siglip")
    run = tmp_path / "run"
    tiny.run(f"streams.motion=hf:{weights}", "train.epochs=1", out=run)
    assert naming(tmp_path, run) == []
    assert load_settings(run / "model/config.toml") == load_settings(run / "config.toml")

    def captions(model, *overrides):
        loaded = reelcap.load(model, overrides=overrides, cache=tiny.cache, remember=False)
        return [result.caption for result in loaded.caption(tiny.videos / "clip00.mp4")]

    alone = shutil.copytree(run / "model", tmp_path / "sent/model")
    with pytest.raises(InputError, match=r"Name the checkpoint of hf:\.\.\./my siglip-\w{8} in") as refusal:
        captions(alone)
    name = str(refusal.value).partition(": ")[0]
    assert captions(alone, f"extract.weights.hf:{name}={weights}") == captions(run)


def test_a_loaded_model_takes_paths_and_says_so_of_anything_else(first_run, tmp_path):
    model = reelcap.load(first_run / "out", cache=tmp_path / "cache")
    frames = np.zeros((4, 8, 8, 3), np.uint8)
    for call in (model.caption, model.features):
        for given in (frames, [frames], None):
            with pytest.raises(InputError, match="A video is given by its path"):
                call(given)
    assert model.caption(np.array([str(first_run / "videos/clip00.mp4")]))[0].caption
