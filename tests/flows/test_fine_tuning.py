"""Going on from an earlier run's model with `--from`."""

import csv
import json

import numpy as np
import pytest
from safetensors.numpy import load_file

import reelcap
from reelcap.data.errors import InputError
from reelcap.flows.chains import Stages


def weights_of(run):
    return load_file(run / "model/weights.safetensors")


def test_a_model_of_silent_clips_learns_to_hear(tiny, tmp_path):
    with tiny.captions.open(newline="") as file:
        header, *rows = csv.reader(file)
    silent = tmp_path / "silent.csv"
    with silent.open("w", newline="") as file:
        csv.writer(file).writerows([header, *(row for row in rows if int(row[0][-2:]) % 2 == 0)])
    deaf = reelcap.train(tiny.preset, [silent], tiny.videos, tmp_path / "deaf", ["train.epochs=1"], tiny.cache)

    results = tiny.run(f"train.start_from={deaf}", "train.epochs=16", "train.keep_epoch=last", out=tmp_path / "tuned")

    motion, sound = json.loads((deaf / "model/model.json").read_bytes())["sizes"]["streams"]
    before = weights_of(deaf)["inputs.scale"]
    after = weights_of(tmp_path / "tuned")["inputs.scale"]
    assert not before[motion:].any()
    assert after[motion:].tolist() == weights_of(tiny.out)["inputs.scale"][motion:].tolist()  # as from scratch
    assert after[before != 0].tolist() == before[before != 0].tolist()
    assert any(f"ignored {sound} of the {sound} features of log-mel" in note for note in results[""].notes)
    predictions = json.loads((tmp_path / "tuned/predictions.json").read_bytes())
    assert ["loudly" in entry["caption"] for entry in predictions] == [False, True]


def test_step_2_alone_begins_from_the_very_weights_of_a_model_that_was_passed_on(tiny, tmp_path):
    theirs = (tiny.out / "model").rename(tmp_path / "theirs")
    alone = [f"train.start_from={theirs}", "train.epochs=0", "step2.epochs=2", "step2.learning_rate=0"]
    tiny.run(*alone, "step2.keep=own", out=tmp_path / "mine")
    epochs = json.loads((tmp_path / "mine/history.json").read_bytes())["epochs"]
    assert [epoch["stage"] for epoch in epochs] == ["step 2", "step 2"]
    np.testing.assert_equal(weights_of(tmp_path / "mine"), load_file(theirs / "weights.safetensors"))
    with pytest.raises(InputError, match=r"train\.epochs must be 1 or more, unless --from"):
        tiny.run("train.epochs=0")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("steps=3", r"in steps \(4 there, 3 here\)"),
        ("streams.image=frame-colours", r"in streams\.image \(it reads frame-difference, log-mel; a stream can be"),
        ("streams.motion=log-mel", r"in streams\.sound "),
        ("model=tdam", r"in model \(sbat there, tdam here\)"),
    ],
)
def test_a_setting_that_does_not_fit_is_named_before_any_video_is_read(tiny, tmp_path, monkeypatch, change, named):
    monkeypatch.delattr(Stages, "check_dataset")
    with pytest.raises(InputError, match=named):
        tiny.run(f"train.start_from={tiny.out}", change, out=tmp_path / "tuned")


def test_extraction_alone_need_not_fit_the_model_that_its_settings_fine_tune(tiny, tmp_path):
    (tmp_path / "one").mkdir()
    (tiny.videos / "clip00.mp4").rename(tmp_path / "one/clip00.mp4")
    changes = [f"train.start_from={tiny.out}", "streams.image=frame-colours"]
    assert reelcap.extract(tiny.preset, tmp_path / "one", changes, tiny.cache).extracted == 1
