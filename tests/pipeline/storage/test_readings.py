"""A video whose reading has changed is done again by itself, and all others stay cached."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

from reelcap.data.checksums import write_if_possible
from reelcap.data.digests import file_digest, hashed_files
from reelcap.data.store.damage import Refusals, record_damage
from reelcap.data.store.shards import StoredVideo
from reelcap.data.store.store import Store
from reelcap.data.video.filmstrips import filmstrip_path
from reelcap.data.video.kinds import video_kinds
from reelcap.pipeline.captioning.backends.backend import Candidate
from reelcap.pipeline.captioning.remembered import recall_without_hashing, remember
from reelcap.pipeline.captioning.results import Captioned
from reelcap.pipeline.features.exporting import export_features
from reelcap.pipeline.features.groups import extract_group
from reelcap.pipeline.features.identity import Stream, identify
from reelcap.pipeline.features.plan import manifest, plan, store_key
from reelcap.pipeline.features.stored import filmstrip, open_features
from reelcap.pipeline.log import log
from reelcap.pipeline.model_folder.trained_videos import TrainedVideos
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.settings.loading import load_settings
from reelcap.pipeline.storage import readings
from reelcap.pipeline.storage.readings import Reading, video_readings
from reelcap.pipeline.storage.sealed import digest_of
from tests.support.commands import each_video, request_for
from tests.support.sounds import tone, write_sound
from tests.support.tiny_dataset import corpus_of
from tests.support.videos import write_tracks, write_video

SETTINGS, MOTION = ExtractSettings(device="cpu", workers=1), Stream("frame-difference", 4)
RUN = Path(__file__).parents[2] / "release/b20428d/runs/sbat"
SMALL, LARGE = (96, 64), (320, 240)


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    return {
        "plain": write_video(folder / "plain.mp4"),
        "still": write_tracks(folder / "still.mp4", (1, SMALL), (50, SMALL)),
    }


@pytest.fixture
def said(monkeypatch):
    monkeypatch.setattr(log, "warning", (warnings := []).append)
    return warnings


def store_zeros(keys, cache):
    Store(cache, identify(MOTION, SETTINGS, cache)).write([StoredVideo(key, np.zeros((4, 82))) for key in keys], "fp32")


@pytest.mark.parametrize(
    ("name", "tracks", "kinds"),
    [  # Release b20428d gives other frames for exactly those that have a kind.
        ("a.mp4", [(1, SMALL), (25, SMALL)], ["follows a still"]),
        ("a.mkv", [(2, SMALL), (25, SMALL)], ["follows a still"]),
        ("a.mp4", [(25, SMALL), (25, LARGE)], ["has a richer twin"]),
        ("a.mkv", [(25, SMALL), (25, LARGE)], []),
        ("a.mp4", [(25, LARGE), (25, SMALL)], []),
        ("a.mp4", [(25, SMALL), (1, LARGE)], []),
        ("a.mp4", [(25, SMALL), (30, LARGE)], []),
    ],
)
def test_only_videos_whose_reading_has_changed_have_a_kind(tmp_path, name, tracks, kinds):
    assert [kind.rstrip(" 0123456789") for kind in video_kinds(write_tracks(tmp_path / name, *tracks))] == kinds


def test_stale_features_are_extracted_again_once_and_the_others_stay(videos, tmp_path, said, monkeypatch):
    plain, still = map(file_digest, videos.values())
    store_zeros([plain, still], tmp_path)
    record_damage(tmp_path, still, 3)
    Refusals(tmp_path).add(still, "its video codec is not one that FFmpeg decodes")
    filmstrip_path(tmp_path, still).parent.mkdir(parents=True)
    filmstrip_path(tmp_path, still).write_bytes(b"stale")
    assert export_features(MOTION.name, None, videos, tmp_path / "before.h5", tmp_path).missing == ["still"]

    planned = plan(videos, [MOTION], SETTINGS, tmp_path)
    assert (planned.cached, planned.keys["plain"], extract_group(*planned.groups, SETTINGS, tmp_path).extracted) == (
        1,
        plain,
        1,
    )
    assert said == ["Videos that this Reelcap reads in a new way, extracted again (1): still."]
    stream = manifest(planned, MOTION, tmp_path)
    assert {video: array.any() for video, array in open_features(stream, tmp_path).items()} == {
        "plain": False,
        "still": True,
    }
    assert stream.damaged_frames == {} and filmstrip(stream.videos["still"], tmp_path).startswith(b"\xff\xd8")

    monkeypatch.setattr(readings, "decode_all", None)
    assert plan(videos, [MOTION], SETTINGS, tmp_path).cached == 2 and len(said) == 1
    export_features(MOTION.name, None, videos, tmp_path / "after.h5", tmp_path)
    with h5py.File(tmp_path / "after.h5") as file:
        assert file["still"][:].any() and file["still"].attrs["video_sha256"] == still


def test_spans_get_the_new_length_and_features_and_a_model_still_knows_the_file(videos, dataset, tmp_path):
    still = file_digest(videos["still"])
    write_if_possible(tmp_path / readings.DURATIONS_FOLDER / still, {"seconds": 0.04})
    store_zeros([store_key(still, (0, 1))], tmp_path)
    rows = "video,start,end,caption,split\nstill,0,1,a,train\nstill,1,9,b,train\nstill,,,c,train\nplain,,,d,val\n"
    (tmp_path / "c.csv").write_text(rows)
    corpus = corpus_of(load_settings(dataset.preset), videos["still"].parent, tmp_path / "c.csv", tmp_path)
    assert open_features(corpus.manifests[0], tmp_path)["still@0-1"].any()
    assert TrainedVideos.of(corpus, tmp_path, None).spans == {still: [(0, None), (0, 1), (1, 2)]}


def test_stale_captions_are_made_again_and_the_others_stay(videos, tmp_path, said):
    request, paths = request_for(RUN, tmp_path), list(videos.values())
    for path, file in hashed_files(paths, tmp_path).items():
        remember(request, path, Reading(file, file.digest), [Captioned(path, 0, 0.04, [Candidate("stale")])], True)
    assert [one.video for one in recall_without_hashing(request, paths)] == [videos["plain"]]
    assert [one.parts[0].end_seconds for one in each_video(request, paths)] == [0.04, 2]
    assert said == [f"Videos that this Reelcap reads in a new way, captioned again (1): {videos['still']}."]
    assert [one.parts[0].end_seconds for one in recall_without_hashing(request, paths)] == [0.04, 2]


def test_a_new_mix_outdates_only_what_heard_it_even_if_the_video_was_looked_at_before(tmp_path, monkeypatch):
    path = write_sound(tmp_path / "a.mov", ("stereo", [tone(440), -tone(440)]))
    files = hashed_files([path], tmp_path)
    digest = files[path].digest
    earlier_list = digest_of(sorted(readings.KINDS))[:8]
    write_if_possible(tmp_path / readings.KINDS_FOLDER / f"{digest[:2]}.json", {"videos": {digest: {earlier_list: []}}})
    trained = request_for(RUN, tmp_path)
    pictures_only = replace(trained, model=replace(trained.model, folder=None), n_best=2)
    for request in (trained, pictures_only):
        remember(request, path, Reading(files[path], digest), [Captioned(path, 0, 1, [Candidate("old")])], True)
    assert video_readings(files, tmp_path, SETTINGS)[0][path].earlier_keys == (digest,)
    monkeypatch.setattr(readings, "decode_all", None)
    assert [len(recall_without_hashing(request, [path])) for request in (trained, pictures_only)] == [0, 1]


def test_a_new_list_of_kinds_has_every_video_looked_at_again(videos, tmp_path, monkeypatch):
    files, asked, decode_all = hashed_files(videos.values(), tmp_path), [], readings.decode_all
    before = video_readings(files, tmp_path, SETTINGS)
    monkeypatch.setattr(readings, "decode_all", lambda some, *rest: asked.extend(some) or decode_all(some, *rest))
    monkeypatch.setitem(readings.KINDS, "new 1", None)
    assert video_readings(files, tmp_path, SETTINGS) == video_readings(files, tmp_path, SETTINGS) == before
    assert [request.path for request in asked] == list(videos.values())
