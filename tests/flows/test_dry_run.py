"""What a run or a library will cost. Nothing here looks at a time: benchmarks/estimates.py does."""

import json
import re
import shutil
from types import SimpleNamespace

import pytest

from reelcap.data.errors import InputError
from reelcap.pipeline.runs import stages
from reelcap.pipeline.runs.costs import timing, training
from reelcap.pipeline.settings.loading import load_settings
from tests.support.commands import command
from tests.support.tiny_dataset import corpus_of
from tests.support.videos import write_video


def sizes(*folders):
    return {path: path.stat().st_size for folder in folders for path in folder.rglob("*") if path.is_file()}


def kept(cache):
    return sizes(*(cache / name for name in ("features", "stages", "weights", "library", "filmstrips")))


def dry_run(tiny, *options):
    given = ["--videos", tiny.videos, "--captions", tiny.captions, "--cache", tiny.cache, "--out", tiny.out / "new"]
    return json.loads(command("run", tiny.preset, *given, "--dry-run", "--json", *options).stdout)


def test_it_counts_only_what_is_left_and_keeps_nothing(tiny):
    before, done = kept(tiny.cache), dry_run(tiny)
    assert (done["videos"], done["to_extract"], done["download_bytes"]) == (12, 0, 0)
    assert not done["stage_seconds"].keys() & {"extract", "train", "predict"}
    assert dry_run(tiny, "--set", "search.beam=2")["stage_seconds"].keys() == {"start", "predict", "score"}
    write_video(tiny.videos / "clip00.mp4", seed=77)
    changed = dry_run(tiny, "--set", "train.patience=2")
    assert (changed["to_extract"], changed["at_most"]) == (1, True)
    assert changed["stage_seconds"].keys() == {"start", "extract", "train", "predict", "score"}
    assert kept(tiny.cache) == before and not (tiny.out / "new").exists()


@pytest.mark.slow
def test_the_disk_is_foretold_by_the_dry_run_and_by_the_real_one(tiny, tmp_path, caplog):
    larger = ["steps=300", "sbat.width=128", "train.epochs=1", "train.max_steps=1"]
    foretold = dry_run(tiny, *(f"--set={one}" for one in larger))["disk_bytes"]
    before = sum(sizes(tiny.cache).values())
    tiny.run(*larger, out=tmp_path / "real")
    taken = sum(sizes(tiny.cache, tmp_path / "real").values()) - before
    assert foretold == pytest.approx(taken, rel=0.1)
    notices = "\n".join(record.message for record in caplog.records if record.name == "reelcap")  # not Prefect's copy
    (said,) = re.findall(r"To extract: 12 of 12 videos\. Disk: ([\d.]+) MB", notices)
    assert float(said) * 1e6 == pytest.approx(taken, rel=0.1)


def test_a_real_run_sizes_its_disk_and_times_nothing(tiny, tmp_path, monkeypatch, caplog):
    monkeypatch.delattr(timing, "_timed")
    tiny.run("steps=5", "train.epochs=1", out=tmp_path / "new")
    assert re.search(r"To extract: 12 of 12 videos\. Disk: [\d.]+ [kM]B\. To download: nothing\.", caplog.text)


def test_a_stopped_training_counts_only_the_updates_that_are_left(tiny, monkeypatch):
    def stop(done, total, history):
        if done == 0.75 * total:
            raise KeyboardInterrupt

    changes = ["train.epochs=4", "machine.checkpoint_seconds=0"]
    monkeypatch.setattr(training, "try_training", lambda *_: {"train": 100, "predict": 1})
    assert dry_run(tiny, "--set", changes[0])["stage_seconds"]["train"] == 100
    settings = load_settings(tiny.preset, changes)
    with pytest.raises(KeyboardInterrupt):
        stages.train(settings, corpus_of(settings, tiny.videos, tiny.captions, tiny.cache), tiny.cache, stop)
    assert dry_run(tiny, "--set", changes[0])["stage_seconds"]["train"] == 25
    assert dry_run(tiny, "--set", "search.neighbours=3")["stage_seconds"]["train"] == 0


def test_it_refuses_what_the_run_would_and_says_what_it_cannot_know(tiny, publisher):
    with pytest.raises(InputError, match="holds a run with other settings"):
        dry_run(tiny, "--set", "steps=9", "--out", tiny.out)
    with pytest.raises(InputError, match=r"none\.txt: no such file"):
        dry_run(tiny, "--set", "words.vectors=none.txt")
    unknown = dry_run(tiny, "--set", "streams.image=hf:nobody/has-this")
    assert (unknown["seconds"], unknown["disk_bytes"]) == (None, None) and "cannot be timed" in unknown["notes"][0]
    for video in tiny.videos.iterdir():
        video.write_text(video.name)
    unread = dry_run(tiny)
    assert unread["seconds"] is None and "could not read" in unread["notes"][0]


def test_absent_weights_are_named_with_their_size_and_not_fetched(tiny, publisher):
    cost = dry_run(tiny, "--set", "streams.image=resnet18.a1_in1k", "--set", "steps=1")
    assert cost["download_bytes"] == pytest.approx(46_807_446, rel=0.05)  # the published file
    assert cost["seconds"] > 0 and "seeded weights in place of resnet18.a1_in1k" in cost["notes"][0]
    assert not publisher[2] and not sizes(tiny.cache / "weights")


def test_work_that_the_disk_cannot_hold_is_refused_before_it_begins(tiny, tmp_path, monkeypatch):
    before = kept(tiny.cache)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=20_000))
    with pytest.raises(InputError, match=r"20 kB are free\. No work was begun"):
        tiny.run("steps=5", out=tmp_path / "new")
    with pytest.raises(InputError, match="20 kB are free"):
        command("caption", tiny.out, tiny.videos, "--cache", tiny.cache, "--out", tmp_path / "library")
    assert kept(tiny.cache) == before


def test_a_library_counts_the_videos_that_are_not_remembered(tiny, tmp_path):
    command("caption", tiny.out, tiny.videos / "clip00.mp4", "--cache", tiny.cache)
    before, given = kept(tiny.cache), ["--cache", tiny.cache, "--out", tmp_path / "library", "--window", 1]
    cost = json.loads(command("caption", tiny.out, tiny.videos, *given[:-2], "--dry-run", "--json").stdout)
    assert (cost["videos"], cost["to_caption"], cost["download_bytes"]) == (12, 11, 0) and cost["seconds"] > 0
    assert command("caption", tiny.out, tiny.videos, *given, "--dry-run").stdout.startswith("To caption: 12 of 12")
    assert kept(tiny.cache) == before and not (tmp_path / "library").exists()
