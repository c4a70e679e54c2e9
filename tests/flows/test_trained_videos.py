"""Clips that a model has learnt from are not scored as new."""

import csv
import json
import shutil
from types import SimpleNamespace

import pytest

from reelcap.data.datasets.dataset import Clip
from reelcap.data.errors import InputError
from reelcap.flows.main import evaluate
from reelcap.pipeline.model_folder.trained_videos import TrainedVideos


def scored(tiny, numbers, *overrides):
    """Under other names, in a file with no splits."""
    videos, out = tiny.out.with_name("renamed"), tiny.out.with_name("scored")
    videos.mkdir(exist_ok=True)
    for number in numbers:
        shutil.copy(tiny.videos / f"clip{number:02}.mp4", videos / f"new{number}.mp4")
    with (captions := videos / "captions.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("video", "caption"), *((f"new{n}", "a clock ticks") for n in numbers)])
    evaluate(tiny.out, [captions], videos, out, list(overrides), tiny.cache, overwrite=True)
    return json.loads((out / "metrics.json").read_bytes()), (out / "report.html").read_text()


def test_training_videos_are_counted_and_left_out_unless_asked_for(tiny):
    metrics, page = scored(tiny, [0, 1, 2, 10, 11])
    assert metrics["videos"]["test"] == {"expected": 5, "scored": 2, "missing": 0, "failed": 0, "trained_on": 3}
    for said in ("trained on 3 of the 5 test clips", "name no test split"):
        assert said in " ".join(metrics["notes"]) and said in page
    metrics, _ = scored(tiny, [0, 1, 2, 10, 11], "data.score_trained=true")
    assert (metrics["videos"]["test"]["scored"], metrics["videos"]["test"]["trained_on"]) == (5, 3)
    with pytest.raises(InputError, match=r"2 of the 2 test clips.*data\.score_trained=true"):
        scored(tiny, [0, 1])


def test_a_fine_tuned_model_knows_the_videos_of_both_trainings(tiny):
    text = tiny.captions.read_text()
    moved = [line.replace("train", "test") if "clip00" in line else line for line in text.splitlines()]
    tiny.captions.write_text("\n".join(line.replace("test", "train") if "clip10" in line else line for line in moved))
    tuned = tiny.out.with_name("tuned")
    results = tiny.run(f"train.start_from={tiny.out}", "train.epochs=1", out=tuned)[""]
    assert (results.videos["test"]["scored"], results.videos["test"]["trained_on"]) == (1, 1)
    assert len(TrainedVideos.load(tuned / "model").spans) == 9


def test_a_span_repeats_what_it_overlaps():
    spans = {"before": (0, 5), "across": (4, 6), "after": (10, 20), "all": None}
    files = dict.fromkeys(spans, "digest")
    corpus = SimpleNamespace(
        manifests=[SimpleNamespace(identity=SimpleNamespace(imported=False), files=files, videos=files)]
    )
    clips = [Clip(name, ("a",), "test", span=span) for name, span in spans.items()]
    assert TrainedVideos({"digest": [(5, 10)]}, None).repeated(clips, corpus, None) == ["across", "all"]
    assert TrainedVideos({"digest": [(0, None)]}, None).repeated(clips, corpus, None) == list(spans)


def test_a_run_shows_its_baselines(tiny):
    metrics = json.loads((tiny.out / "metrics.json").read_bytes())
    baselines = metrics["baselines"]["val"]
    assert baselines["nearest"]["ROUGE-L"] == pytest.approx(100) and baselines["constant"]["ROUGE-L"] < 90
    assert metrics["advice"] == []
    assert "nearest training video" in (tiny.out / "report.html").read_text()
    weak = tiny.run("train.learning_rate=0", "train.epochs=1", overwrite=True)[""]
    assert "no better than the baseline" in weak.advice[0]
    assert "What to try next" in (tiny.out / "report.html").read_text()


def test_a_model_from_one_without_a_record_says_that_its_own_is_not_whole(tiny):
    card = json.loads((tiny.out / "model/model.json").read_bytes())
    (tiny.out / "model/model.json").write_text(
        json.dumps({k: v for k, v in card.items() if k not in ("files", "checksum")})
    )
    (tiny.out / "model/trained-videos.json").unlink()
    tiny.run(f"train.start_from={tiny.out}", "train.epochs=1", out=(tuned := tiny.out.with_name("tuned")))
    tiny.out = tuned
    assert "does not record all" in " ".join(scored(tiny, [10, 11])[0]["notes"])
