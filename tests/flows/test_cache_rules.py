"""What each kind of change makes a run do again."""

import json
import os
import shutil

import pytest

from reelcap.data.store.identity import stored_identities
from reelcap.data.store.store import Store
from tests.support.java import require_java
from tests.support.videos import write_video

REAL_PATH = os.environ["PATH"]
ALL_AFTER_FEATURES = {"train", "predict", "score"}


def outputs(tiny):
    return [
        (tiny.out / name).read_bytes() for name in ("metrics.json", "predictions.json", "model/weights.safetensors")
    ]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("seed=0", set()),
        ("machine.resident_gigabytes=0", set()),
        ("extract.precision=bf16", set()),
        ("tdam.width=4", set()),
        ("search.beam=2", {"predict", "score"}),
        ("train.learning_rate=0.02", ALL_AFTER_FEATURES),
        ("model=tdam", ALL_AFTER_FEATURES),
        ("step2.epochs=1", {"step2", "predict", "score"}),
        ("steps=3", {"frame", "log", *ALL_AFTER_FEATURES}),
    ],
)
def test_a_changed_setting(tiny, change, expected):
    assert tiny.work_done(change) == expected


@pytest.mark.slow
def test_one_extractor_reruns_only_itself_and_what_follows(tiny):
    assert tiny.work_done("steps=3", "streams.sound=") == {"frame", *ALL_AFTER_FEATURES}
    assert tiny.work_done("steps=3") == {"log", *ALL_AFTER_FEATURES}


@pytest.mark.slow
def test_installing_java_reruns_only_the_score(tiny, monkeypatch):
    before = json.loads((tiny.out / "metrics.json").read_bytes())
    assert "METEOR" not in before["test"]
    assert len([note for note in before["notes"] if "No METEOR" in note]) == 1
    monkeypatch.setenv("PATH", REAL_PATH)
    require_java()
    assert tiny.work_done() == {"score"}
    assert json.loads((tiny.out / "metrics.json").read_bytes())["test"]["METEOR"] > 0


@pytest.mark.prefect
def test_records_are_closed_to_others_and_never_read_where_they_cannot_be(tiny, monkeypatch):
    """A record is a pickle, so whoever can write one can run code."""
    (records := tiny.cache / "records").mkdir()
    records.chmod(0o777)
    tiny.run()
    assert records.stat().st_mode & 0o777 == 0o700

    read, before = [], set(records.iterdir())
    monkeypatch.setattr("prefect.results.ResultRecord.deserialize", read.append)
    records.chmod(0o1777)
    assert tiny.work_done() == set()
    assert (read, set(records.iterdir())) == ([], before)


def test_a_moved_video_costs_nothing(tiny):
    (tiny.videos / "later").mkdir()
    (tiny.videos / "clip03.mp4").rename(tiny.videos / "later" / "clip03.MP4")
    assert tiny.work_done() == set()


def test_a_new_test_video_costs_its_own_features_and_no_training(tiny):
    write_video(tiny.videos / "new.mp4", seed=50)
    tiny.captions.write_text(tiny.captions.read_text() + "new,a clock ticks,test\n")
    assert tiny.work_done() == {"frame", "log", "predict", "score"}
    for identity in stored_identities(tiny.cache):
        assert [len(shard.keys) for shard in Store(tiny.cache, identity).shards.values()][-1] == 1


@pytest.mark.slow
def test_other_contents_under_the_same_names_are_noticed(tiny):
    tiny.captions.write_text(tiny.captions.read_text().replace("bars", "stripes", 1))
    assert tiny.work_done() == ALL_AFTER_FEATURES
    write_video(tiny.videos / "clip00.mp4", seed=60, sound=True)
    assert tiny.work_done() == {"frame", "log", *ALL_AFTER_FEATURES}


@pytest.mark.parametrize(
    ("lost", "redone"),
    [
        ("stages/train-*/weights.safetensors", {"train"}),
        ("stages/predict-*/captions.json", {"predict"}),
        ("features/log-mel-*/*.h5", {"log"}),
    ],
)
@pytest.mark.parametrize("harm", ["deleted", "damaged"])
def test_only_what_was_lost_is_redone_and_to_the_same_result(tiny, lost, redone, harm):
    expected = outputs(tiny)
    assert tiny.work_done() == set()  # now Prefect holds records of this cache
    path = next(tiny.cache.glob(lost))
    if harm == "deleted":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:100])
    shutil.rmtree(tiny.out)
    assert tiny.work_done() == redone
    assert outputs(tiny) == expected
