"""Each task called by itself, outside any flow."""

import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch

from reelcap import streams_of
from reelcap.data.errors import InputError
from reelcap.flows import tasks
from reelcap.pipeline.settings.loading import load_settings
from reelcap.pipeline.storage.folders import CAPTIONS, HISTORY, SCORES
from reelcap.pipeline.storage.sealed import read


def test_each_task_runs_alone_and_the_cached_ones_say_so(tiny, tmp_path):
    settings, cache, out = load_settings(tiny.preset, ["step2.epochs=1"]), tmp_path / "new cache", tmp_path / "out"

    def twice(task, *arguments):
        as_text = [str(argument) if isinstance(argument, Path) else argument for argument in arguments]
        first, second = task(*arguments, return_state=True), task(*as_text, return_state=True)
        assert (first.name, second.name) == ("Completed", "Cached")
        shutil.rmtree(first.result().folder)
        assert task(*arguments, return_state=True).name == "Completed"
        return second.result()

    dataset = tasks.check_dataset([tiny.captions], tiny.videos, str(cache))
    assert [len(dataset.split(split)) for split in ("train", "val", "test")] == [8, 2, 2]
    plan = tasks.plan(dataset, streams_of(settings), settings.extract, cache=str(cache))
    assert (len(plan.groups), plan.cached) == (1, 0)
    assert tasks.extract(plan.groups[0], settings.extract, cache).extracted == 12
    manifests = [tasks.features(plan, stream, cache) for stream in streams_of(settings)]
    assert [len(manifest.videos) for manifest in manifests] == [12, 12]
    corpus = tasks.join(dataset, manifests, {}, 0.05)
    first = twice(tasks.train, settings, corpus, cache)
    second = twice(tasks.step2, settings, corpus, first, cache)
    assert [epoch["stage"] for epoch in read(second, HISTORY)["epochs"]] == ["step 1"] * 8 + ["step 2"]
    predictions = twice(tasks.predict, settings, corpus, second, ["test"], cache)
    assert list(read(predictions, CAPTIONS)["test"]) == ["clip10", "clip11"]
    scores = twice(tasks.score, corpus, predictions, cache)
    assert read(twice(tasks.score_trials, corpus, [predictions], cache), SCORES)["0"] == read(scores, SCORES)["test"]
    assert tasks.save_model(settings, [first, second], str(out), str(cache)) == out
    assert (out / "model" / "weights.safetensors").is_file()
    results = tasks.report(settings, corpus, second, predictions, scores, out, cache)
    assert json.loads((out / "metrics.json").read_bytes())["test"] == results.scores["test"]


@pytest.mark.parametrize(
    ("place", "change", "advice"),
    [
        ("reelcap.pipeline.features.window_batches.upload", "steps=3", "change extract.device"),
        ("reelcap.pipeline.training.loop.Trainer.update", "seed=7", "lower train.batch_size"),
        ("reelcap.pipeline.captioning.backends.trained.beam_search", "search.beam=7", "lower search.beam"),
    ],
)
def test_a_full_gpu_is_an_error_that_names_the_setting(tiny, monkeypatch, place, change, advice):
    monkeypatch.setattr(place, Mock(side_effect=torch.OutOfMemoryError))
    with pytest.raises(InputError, match=f"ran out of the GPU's memory.*{advice}"):
        tiny.run(change, overwrite=True)
