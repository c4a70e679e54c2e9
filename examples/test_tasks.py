"""Tests of single tasks and of the whole chain, to copy into your own CI. They need no download, Java or GPU."""

import reelcap
from reelcap.flows import tasks
from reelcap.testing import TinyRun, tiny_dataset


def test_check_dataset(tmp_path):
    data = tiny_dataset(tmp_path)
    dataset = tasks.check_dataset(data.captions, data.videos, tmp_path / "cache")
    assert [len(dataset.split(name)) for name in ("train", "val", "test")] == [24, 8, 8]


def test_extract(tmp_path):
    run = TinyRun(tmp_path)
    results = [tasks.extract(group, run.settings.extract, run.cache) for group in run.plan.groups]
    assert sum(result.extracted for result in results) == 40


def test_train(tmp_path):
    run = TinyRun(tmp_path, ["train.epochs=3"])
    model = tasks.train(run.settings, run.corpus, run.cache)
    assert model.history[-1]["val_loss"] < model.history[0]["val_loss"]


def test_predict(tmp_path):
    run = TinyRun(tmp_path)
    predictions = tasks.predict(run.settings, run.corpus, run.model, ["test"], run.cache)
    assert predictions.captions["test"] == {clip.id: clip.captions[0] for clip in run.dataset.split("test")}


def test_score(tmp_path):
    run = TinyRun(tmp_path)
    scores = tasks.score(run.corpus, run.predictions, run.cache, meteor=False)
    assert scores.scores["test"]["BLEU-4"] > 90


def test_the_whole_chain(tmp_path):
    data = tiny_dataset(tmp_path)
    results = reelcap.end_to_end("tiny", data.captions, data.videos, tmp_path / "run", cache=tmp_path / "cache")
    assert results[""].scores["test"]["BLEU-4"] > 90
