"""No stale result: `--redo`, and an extractor whose preprocessing changes under the same weights."""

import json
from dataclasses import replace

import numpy as np
import pytest

from reelcap.data.errors import InputError
from reelcap.data.store.identity import stored_identities
from reelcap.data.store.store import Store
from reelcap.extractors import frame_difference, log_mel
from reelcap.flows import main
from reelcap.models.sbat.network import Sbat
from reelcap.pipeline.features import networks
from tests.support.commands import captioned
from tests.support.videos import write_video

LATER = ["train", "step2", "predict", "score"]


@pytest.fixture(autouse=True)
def networks_load_afresh(monkeypatch):
    """As in the new process that follows a change of code."""
    monkeypatch.setattr(networks, "_loaded", {})


@pytest.mark.slow
def test_redo_runs_a_stage_and_what_follows_and_the_next_run_nothing(tiny):
    brief = "train.epochs=1", "step2.epochs=1"
    tiny.run(*brief, overwrite=True)
    for first in range(len(LATER)):
        assert tiny.work_done(*brief, redo=LATER[first]) == set(LATER[first:])
    assert tiny.work_done(*brief) == set()


def test_redo_train_gives_an_edited_models_weights(tiny, monkeypatch):
    weights = tiny.out / "model" / "weights.safetensors"
    before = weights.read_bytes()
    monkeypatch.setattr(Sbat, "start_from_frequencies", lambda self, frequencies: None)
    tiny.run(redo="train")
    assert weights.read_bytes() != before
    edited = weights.read_bytes()
    tiny.run()
    assert weights.read_bytes() == edited


def test_redo_extract_replaces_these_videos_features_and_spares_the_others(tiny, monkeypatch):
    def features():
        store = Store(tiny.cache, next(one for one in stored_identities(tiny.cache) if one.name == "log-mel"))
        return {key: store.read(key) for key in store.places}

    before, forward = features(), log_mel.PooledLogMel.forward
    monkeypatch.setattr(log_mel.PooledLogMel, "forward", lambda self, samples: forward(self, samples) + 1)
    networks._loaded.clear()
    held_out = (tiny.videos / "clip11.mp4").rename(tiny.videos.parent / "clip11.mp4")
    assert main.extract(tiny.preset, tiny.videos, cache=tiny.cache, redo="extract").extracted == 11
    shifts = sorted(round(float(np.mean(now - before[key])), 3) for key, now in features().items())
    assert shifts == [0] * 7 + [1] * 5  # six clips have no sound, and one with sound was left out
    held_out.rename(tiny.videos / "clip11.mp4")
    assert tiny.work_done() == {"train", "predict", "score"}  # the cached model was of the old features


def test_a_redo_that_cannot_be_done_loses_nothing(tiny, tmp_path):
    with pytest.raises(InputError, match="--redo train: that stage is no part of this work"):
        main.evaluate(tiny.out, [tiny.captions], tiny.videos, tmp_path / "scored", cache=tiny.cache, redo="train")
    with pytest.raises(InputError, match="other settings"):
        tiny.run("seed=5", redo="extract")
    assert tiny.work_done() == set()


def test_changed_preprocessing_starts_a_store_of_its_own(tiny, tmp_path, monkeypatch, capfd):
    def videos_by_interpolation():
        stored = [one for one in stored_identities(tiny.cache) if one.name == "frame-difference"]
        return {"bicubic" in one.preprocessing: len(Store(tiny.cache, one).places) for one in stored}

    upgraded = replace(frame_difference.PIXELS, interpolation="bicubic")
    monkeypatch.setattr(frame_difference.FrameDifference, "preprocessing", upgraded)
    write_video(tiny.videos / "new.mp4", seed=50)
    assert main.extract(tiny.preset, tiny.videos, cache=tiny.cache).extracted == 13
    assert "frame-difference now prepares its input in another way" in capfd.readouterr().err
    assert videos_by_interpolation() == {False: 12, True: 13}
    assert main.extract(tiny.preset, tiny.videos, cache=tiny.cache).cached == 13

    with pytest.raises(InputError, match=r"were made with .*'bilinear'.* here it has .*'bicubic'"):
        captioned(tiny.out, tiny.videos / "new.mp4")
    scored = main.evaluate(tiny.out, [tiny.captions], tiny.videos, tmp_path / "stored", cache=tiny.cache)
    assert scored[""].scores["test"] == json.loads((tiny.out / "metrics.json").read_bytes())["test"]
    tiny.captions.write_text(tiny.captions.read_text() + "new,a clock ticks,test\n")
    with pytest.raises(InputError, match="trained on other features of frame-difference"):
        main.evaluate(tiny.out, [tiny.captions], tiny.videos, tmp_path / "scored", cache=tiny.cache)
