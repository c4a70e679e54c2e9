"""`import reelcap`."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import reelcap
from reelcap.data.digests import file_digests
from reelcap.data.store.identity import stored_identities
from reelcap.data.store.store import Store
from reelcap.pipeline.features import networks
from tests.support.commands import captioned


@pytest.fixture
def model(first_run, tmp_path, monkeypatch):
    """With its folder gone and no way left to build a network, so that it can use only what it has loaded."""
    loaded = reelcap.load(shutil.copytree(first_run / "out", tmp_path / "run"), cache=tmp_path / "cache")
    shutil.rmtree(tmp_path / "run")
    monkeypatch.setattr(networks, "build_extractor", None)
    return loaded


def test_a_loaded_model_captions_a_path_a_folder_or_a_list(model, first_run):
    expected = [one["caption"] for one in json.loads((first_run / "out" / "predictions.json").read_bytes())]
    quiet, loud = (first_run / "videos" / f"clip{number}.mp4" for number in (10, 11))
    assert [result.caption for result in model.caption(str(loud))] == expected[1:]
    assert [result.caption for result in model.caption([loud, str(quiet)])] == expected[::-1]
    assert [result.caption for result in model.caption(first_run / "videos")][10:] == expected
    assert [
        result.caption for result in captioned(first_run / "out", str(loud), overrides="search.beam=5")
    ] == expected[1:]


def test_threads_get_the_results_that_they_would_get_alone(model, first_run):
    videos = sorted((first_run / "videos").iterdir())
    alone = [model.caption(video, n_best=3) for video in videos]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda video: model.caption(video, n_best=3), videos)) == alone


def test_an_unreadable_video_keeps_its_place_and_alone_is_an_error(model, first_run, tmp_path):
    (broken := tmp_path / "broken.mp4").write_text("<html>")
    failure, result = model.caption([broken, first_run / "videos" / "clip11.mp4"])
    assert (failure.caption, failure.reason[:11], result.caption.split()[-1].rstrip(".")) == (
        None,
        "not a video",
        "loudly",
    )
    for use in (model.caption, model.features):
        with pytest.raises(reelcap.InputError, match=r"broken\.mp4: not a video"):
            use(broken)


def test_features_are_the_stores_by_role(model, first_run, tmp_path):
    video = first_run / "videos" / "clip11.mp4"
    features, key = model.features(str(video)), file_digests([video], tmp_path)[video]
    stored = {one.name: Store(first_run / "cache", one).read(key) for one in stored_identities(first_run / "cache")}
    assert list(features) == ["motion", "sound"]
    np.testing.assert_array_equal(features["motion"], stored["frame-difference"])
    np.testing.assert_array_equal(features["sound"], stored["log-mel"])


def test_mappings_and_files_score_alike(tmp_path, monkeypatch, no_java_path):
    monkeypatch.setenv("PATH", no_java_path)
    predictions = {1: "a man is playing guitar", 2: "A cat\ndrinks milk.", 3: "two dogs are running in the park"}
    references = {
        "1": ["a man is playing a guitar", "a person plays the guitar"],
        "2": ("a cat is drinking milk", "the cat drinks from a bowl"),
        "3": ["two dogs run in the park", "dogs are running on grass"],
        "4": "a video with no prediction",
    }
    scores = reelcap.score(predictions, references)
    assert (scores["CIDEr"], scores["BLEU-4"]) == pytest.approx((305.5790, 45.7883), abs=1e-3)  # pycocoevalcap's
    assert (scores["scored"], scores["missing"]) == (3, ["4"])
    (tmp_path / "references.json").write_text(json.dumps(references))
    assert reelcap.score(predictions, str(tmp_path / "references.json")) == scores


@pytest.mark.parametrize(
    ("predictions", "message"),
    [({"a": None}, "'a' has None"), ({"a": ["x", "y"]}, "more than one prediction"), ([{"a": "x"}], "or a mapping")],
)
def test_predictions_of_another_shape_are_refused(predictions, message):
    with pytest.raises(reelcap.InputError, match=message):
        reelcap.score(predictions, {"a": "x"})


def test_every_public_name_is_there():
    assert all(callable(getattr(reelcap, name)) for name in reelcap.__all__)
    assert not hasattr(reelcap, "nothing")
