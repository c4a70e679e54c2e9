import json
from importlib.metadata import version

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from reelcap.pipeline.devices import made


def provenance(folder):
    return json.loads((folder / "provenance.json").read_bytes())


def test_a_run_records_its_devices_versions_and_times_and_shows_them(tiny):
    record, report = provenance(tiny.out), (tiny.out / "report.html").read_text()
    assert list(record["stages"]) == ["extract", "train", "predict", "score"]
    assert all(stage["seconds"] > 0 for stage in record["stages"].values())
    for name in ("extract", "train", "predict"):
        assert (record["stages"][name]["device"], record["stages"][name]["precision"]) == ("cpu", "fp32")
    for name in ("reelcap", "torch", "av", "prefect"):
        assert record["versions"][name] == version(name) and f"{name} {version(name)}" in report


def test_other_versions_rerun_nothing_and_a_cached_stage_names_its_own(tiny, monkeypatch):
    monkeypatch.setitem(made.versions(), "torch", "99")
    assert tiny.work_done() == set()
    record = provenance(tiny.out)
    assert (record["versions"]["torch"], record["stages"]["train"]["versions"]["torch"]) == ("99", version("torch"))


def test_work_that_is_not_done_again_keeps_its_device_and_time(tiny):
    first = provenance(tiny.out)["stages"]
    assert "train" in tiny.work_done("search.neighbours=3")  # which only saves the model again
    again = provenance(tiny.out)["stages"]
    assert again["extract"] == first["extract"] and again["extract"]["videos"] == 12
    assert again["train"]["device"] == "cpu" and again["train"]["seconds"] > first["train"]["seconds"]


def test_tensorboard_has_a_readable_name_the_settings_and_the_validation_loss(tiny):
    (folder,) = (tiny.cache / "tensorboard").iterdir()
    assert folder.name.startswith("sbat_frame-difference+log-mel_lr0.01_seed0_")
    events = EventAccumulator(str(tiny.out / "tensorboard/step1")).Reload()
    losses = [epoch["val_loss"] for epoch in json.loads((tiny.out / "history.json").read_bytes())["epochs"]]
    assert [event.value for event in events.Scalars("val_loss")] == pytest.approx(losses) and losses[-1] < losses[0]
    assert b"learning_rate = 0.01" in events.Tensors("settings/text_summary")[0].tensor_proto.string_val[0]
