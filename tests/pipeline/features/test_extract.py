import io
import itertools
import shutil
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from reelcap.data.store.identity import Identity
from reelcap.data.store.store import Store
from reelcap.data.video.pictures import Pictures
from reelcap.data.video.scan import scan_video
from reelcap.extractors.registry import spec
from reelcap.pipeline.features import compute, store_writer
from reelcap.pipeline.features import plan as planning
from reelcap.pipeline.features.groups import extract_group
from reelcap.pipeline.features.identity import Stream
from reelcap.pipeline.features.live import Video, features_of, load_networks
from reelcap.pipeline.features.networks import load_network
from reelcap.pipeline.features.plan import Failure, manifest, plan
from reelcap.pipeline.features.stored import filmstrip, open_features
from reelcap.pipeline.settings.extract import ExtractSettings
from tests.support.checkpoints import write_seeded
from tests.support.videos import shown_seconds, write_video

SETTINGS = ExtractSettings(device="cpu", workers=1)
MOTION, SOUND = Stream("frame-difference", 4), Stream("log-mel", 4)


def extracted(videos, streams, cache, settings=SETTINGS):
    planned = plan(videos, streams, settings, cache)
    results = [extract_group(group, settings, cache) for group in planned.groups]
    return planned, sum(result.extracted for result in results), [f for result in results for f in result.failed]


def stored(planned, stream, cache):
    return open_features(manifest(planned, stream, cache), cache)


@pytest.fixture
def videos(tmp_path):
    return {
        name: write_video(tmp_path / f"{name}.mp4", 2, name != "quiet", seed)
        for seed, name in enumerate(["a", "b", "quiet"])
    }


def test_streams_of_two_frame_sizes_share_a_decode_and_keep_their_features(smolvlm, tmp_path):
    videos, tower = {"a": write_video(tmp_path / "a.mp4", size=(960, 540))}, Stream(f"smolvlm:{smolvlm}", 4)
    together, *_ = extracted(videos, [MOTION, tower], tmp_path / "together")
    for stream in (MOTION, tower):
        alone, *_ = extracted(videos, [stream], tmp_path / "alone")
        expected = stored(alone, stream, tmp_path / "alone")["a"]
        np.testing.assert_array_equal(stored(together, stream, tmp_path / "together")["a"], expected)


class Clock:
    """Stands in for a network. Its features are the times that a window's frames show."""

    precision, device = "fp32", torch.device("cpu")

    def __init__(self, name, batch):
        self.spec, self.batch, self.batches, self.prepared = spec(name), batch, [], 0

    def prepare(self, frames):
        self.prepared += len(frames)
        return torch.tensor([shown_seconds(frame) for frame in frames.numpy()])

    def run(self, windows):
        windows = windows[:]
        self.batches.append(tuple(windows.shape))
        return (
            windows.unfold(1, self.spec.frames, self.spec.shared_stride) if self.spec.shared_stride else windows
        ).numpy()


@pytest.fixture
def clocked(monkeypatch, tmp_path):
    def run(name, paths, grids, batch=4, window_seconds=None):
        network = Clock(name, batch)
        monkeypatch.setattr(compute, "PATIENCE_SECONDS", float("inf"))
        identities = [Identity(name, steps, "", "", 1) for steps in grids]
        outcomes = compute.extract_videos(
            [compute.VideoToExtract(path, identities, window_seconds) for path in paths],
            dict.fromkeys(identities, network),
            SETTINGS,
        )
        clips = [one for _, one in filter(None, outcomes) if isinstance(one, compute.Extracted)]
        return network, [[clip.features[identity] for identity in identities] for clip in clips]

    return run


def test_two_grids_share_frames_and_batches_span_videos(videos, clocked):
    network, clips = clocked("resnet18", videos.values(), grids=[1, 5])
    assert network.prepared == 15 and network.batches == [(4, 1)] * 3 + [(3, 1)]
    for one, five in clips:
        assert one[:, 0] == pytest.approx([1.0]) and five[:, 0] == pytest.approx([0.2, 0.6, 1.0, 1.4, 1.8])


def test_a_frame_that_many_steps_show_is_computed_once(tmp_path, clocked):
    network, [[features]] = clocked("resnet18", [write_video(tmp_path / "a.mp4", seconds=0.08)], grids=[80])
    assert network.batches == [(2, 1)] and features[:, 0] == pytest.approx([0] * 40 + [0.04] * 40)


def test_windows_that_span_pieces_get_their_own_frames(tmp_path, clocked):
    path = write_video(tmp_path / "a.mp4", seconds=2, size=(640, 360), options={"preset": "ultrafast"})
    network, [[features]] = clocked("i3d-inception", [path], grids=[5])
    expected = [[min(max(10 * step - 3 + index, 0), 49) / 25 for index in range(16)] for step in range(5)]
    assert network.prepared == 50 and np.allclose(features, expected)


def test_shared_windows_take_bounded_passes_and_stay_within_half_a_stride_of_their_steps(tmp_path, clocked):
    network, [[features]] = clocked("i3d-inception-shared", [write_video(tmp_path / "a.mp4", seconds=12)], grids=[80])
    assert max(frames for _, frames in network.batches) <= 136 and sum(f for _, f in network.batches) < 80 * 16 / 3
    assert np.abs(features[:, 7:9].mean(axis=1) + 0.02 - (np.arange(80) + 0.5) * 12 / 80).max() <= 4 / 25 + 1e-5


def test_a_window_of_a_long_video_is_a_clip_of_its_own(videos, clocked):
    _, [[first], [second]] = clocked("frame-difference", [videos["a"]], grids=[2], window_seconds=1)
    assert np.allclose(first, [[0, 0.24, 0.56], [0.4, 0.72, 0.96]]) and np.allclose(second, first + 1)


def test_stored_features_are_the_networks_on_the_grids_frames(videos, tmp_path):
    planned, count, failed = extracted(videos, [MOTION, SOUND], tmp_path)
    assert (count, failed) == (3, [])
    network, pictures = load_network(planned.identities[MOTION], SETTINGS, tmp_path), Pictures(scan_video(videos["b"]))
    window = np.stack([pictures.frame(number) for number in (10, 18, 27)])  # 0.75 s, and a third of a second each way
    assert np.allclose(stored(planned, MOTION, tmp_path)["b"][1], network.run(network.prepare(window)[None]), atol=1e-4)

    sound = stored(planned, SOUND, tmp_path)
    assert sound["a"].any() and sound["quiet"].shape == sound["a"].shape and not sound["quiet"].any()
    assert Store(tmp_path, planned.identities[SOUND]).soundless == {planned.keys["quiet"]}
    strip = np.asarray(Image.open(io.BytesIO(filmstrip(planned.keys["a"], tmp_path))))
    assert [shown_seconds(frame) for frame in np.split(strip, 6, axis=1)] == [0.16, 0.48, 0.8, 1.16, 1.48, 1.8]


def test_only_what_the_store_lacks_is_planned(videos, tmp_path):
    extracted(videos, [MOTION], tmp_path)
    videos["renamed"] = videos.pop("a").rename(tmp_path / "renamed.mp4")
    videos["new"] = write_video(tmp_path / "new.mp4", seed=9)
    write_video(videos["b"], seed=10)
    planned = plan(videos, [MOTION], SETTINGS, tmp_path)
    assert planned.cached == 2 and [one.video for one in planned.groups[0].videos] == ["b", "new"]
    lacking = {one.video: one.identities for one in plan(videos, [MOTION, SOUND], SETTINGS, tmp_path).groups[0].videos}
    assert [identity.name for identity in lacking["renamed"]] == ["log-mel"] and len(lacking["new"]) == 2


def test_copies_are_extracted_once_and_a_retried_group_not_at_all(videos, tmp_path):
    videos["copy"] = shutil.copy(videos["a"], tmp_path / "copy.mp4")
    planned = plan(videos, [MOTION], replace(SETTINGS, group_size=2), tmp_path)
    assert [len(group.videos) for group in planned.groups] == [3, 1]
    ticks = []
    results = [extract_group(group, SETTINGS, tmp_path, lambda: ticks.append(1)) for group in planned.groups * 2]
    assert [result.extracted for result in results] == [3, 1, 3, 1] and len(ticks) == 8
    assert sum(len(shard.keys) for shard in Store(tmp_path, planned.identities[MOTION]).shards.values()) == 3
    assert len(stored(planned, MOTION, tmp_path)) == 4


def test_failures_are_listed_and_a_repeat_needs_no_weights_to_list_them(videos, tmp_path, monkeypatch):
    (tmp_path / "empty.mp4").touch()
    videos = {"empty": tmp_path / "empty.mp4", "gone": tmp_path / "gone.mp4", "unknown": None} | videos
    planned, count, failed = extracted(videos, [MOTION], tmp_path)
    assert count == 3 and failed == [Failure("empty", str(videos["empty"]), "empty file (0 bytes)")]
    assert [failure.video for failure in planned.failed] == ["gone", "unknown"]
    assert list(stored(planned, MOTION, tmp_path)) == ["a", "b", "quiet"]
    monkeypatch.setattr(planning, "require_weights", None)
    again = plan(videos, [MOTION], SETTINGS, tmp_path)
    assert (again.groups, again.cached, again.failed) == ([], 3, failed + planned.failed)


def test_a_file_that_changes_after_the_plan_is_not_stored_under_its_old_digest(videos, tmp_path):
    planned = plan(videos, [MOTION], SETTINGS, tmp_path)
    write_video(videos["a"], seed=7)
    (failure,) = extract_group(planned.groups[0], SETTINGS, tmp_path).failed
    assert failure.reason.startswith("changed") and list(stored(planned, MOTION, tmp_path)) == ["b", "quiet"]


def test_finished_videos_reach_the_disk_before_their_group_ends(videos, tmp_path, monkeypatch):
    monkeypatch.setattr(store_writer, "FLUSH_SECONDS", 0)
    monkeypatch.setattr(store_writer, "WAITING_WRITES", 0)
    monkeypatch.setattr(compute, "PATIENCE_SECONDS", -1)
    planned, on_disk = plan(videos, [MOTION], SETTINGS, tmp_path), []
    extract_group(planned.groups[0], SETTINGS, tmp_path, lambda: on_disk.append(len(stored(planned, MOTION, tmp_path))))
    assert on_disk == [0, 1, 2]


def test_live_features_are_the_stores_in_the_order_asked(videos, tmp_path):
    planned, *_ = extracted(videos, [MOTION, SOUND], tmp_path)
    identities, other = [planned.identities[SOUND], planned.identities[MOTION]], tmp_path / "other"
    paths = [videos["b"], tmp_path / "gone.mp4", videos["quiet"]]
    pieces = features_of(
        list(map(Video, paths)), load_networks(identities, SETTINGS, other), replace(SETTINGS, workers=2)
    )
    first, failure, last = filter(None, pieces)
    assert failure.reason == "no such file" and (last.path, last.end_seconds) == (videos["quiet"], pytest.approx(2))
    for features, stream in zip(first.features, [SOUND, MOTION], strict=True):
        assert np.allclose(features, stored(planned, stream, tmp_path)["b"], atol=1e-4)
    assert not (other / "features").exists()


def test_a_cached_plan_and_its_features_need_no_torch_or_decoder(videos, tmp_path):
    extracted({"a": videos["a"]}, [MOTION], tmp_path)
    script = """
import sys
from pathlib import Path
sys.modules.update(dict.fromkeys(["torch", "av", "decord"]))
from reelcap.pipeline.features.plan import ExtractSettings, Stream, manifest, plan
from reelcap.pipeline.features.stored import open_features
cache, stream = Path(sys.argv[1]), Stream("frame-difference", 4)
planned = plan({"a": cache / "a.mp4"}, [stream], ExtractSettings(), cache)
print(planned.cached, len(open_features(manifest(planned, stream, cache), cache)["a"]))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "1 4\n"


@pytest.mark.slow
def test_shared_windows_equal_separate_ones_where_steps_are_too_far_apart_to_overlap(videos, tmp_path):
    weights = str(write_seeded("i3d-inception", tmp_path / "weights"))
    settings = replace(SETTINGS, weights={"i3d-inception": weights, "i3d-inception-shared": weights})
    streams = [Stream("i3d-inception", 1), Stream("i3d-inception-shared", 1), Stream("i3d-inception-shared", 6)]
    planned, *_ = extracted({"a": write_video(tmp_path / "short.mp4", seconds=0.64)}, streams, tmp_path, settings)
    separate, apart, overlapping = (stored(planned, stream, tmp_path)["a"] for stream in streams)
    assert np.allclose(apart, separate, rtol=1e-3, atol=1e-3)
    assert overlapping.shape == (6, 1024) and len(np.unique(overlapping, axis=0)) == 2  # 16 frames at a stride of 8


def test_a_batch_is_started_before_the_last_one_is_collected(videos, clocked, monkeypatch):
    """Each of the first two batches can end only once the other has begun."""
    together, run, calls = threading.Barrier(2, timeout=60), Clock.run, itertools.count()
    monkeypatch.setattr(compute, "inference_thread_count", lambda *_: 2)
    monkeypatch.setattr(Clock, "run", lambda *given: (next(calls) < 2 and together.wait(), run(*given))[1])
    _, clips = clocked("resnet18.a1_in1k", list(videos.values()), [4], batch=3)
    np.testing.assert_allclose([features[:, 0] for (features,) in clips], [[0.24, 0.72, 1.24, 1.72]] * 3)


def test_merged_groups_hold_every_video_once(videos, tmp_path):
    groups = plan(videos, [MOTION], replace(SETTINGS, group_size=1), tmp_path).groups
    assert [[one.video for one in group.videos] for group in planning.merged(groups, 2)] == [["a", "quiet"], ["b"]]
    assert planning.merged(groups, 9) == groups


def test_a_very_large_file_is_begun_first_and_the_rest_keep_their_order(videos, tmp_path, monkeypatch):
    videos["large"] = write_video(tmp_path / "large.mp4", seed=5)
    videos["large"].write_bytes(videos["large"].read_bytes() + (200_000).to_bytes(4) + b"free" + bytes(199_992))
    begun, decode_all = [], compute.decode_all
    monkeypatch.setattr(compute, "decode_all", lambda asked, *rest: begun.extend(asked) or decode_all(asked, *rest))
    assert extracted(videos, [MOTION], tmp_path)[1] == 4
    assert [request.path.stem for request in begun] == ["large", "a", "b", "quiet"]


def test_extraction_goes_on_while_a_shard_is_written(videos, tmp_path, monkeypatch):
    monkeypatch.setattr(store_writer, "SHARD_BYTES", 1)
    finished, write = threading.Semaphore(0), Store.write
    planned, waited = plan(videos, [MOTION], SETTINGS, tmp_path), []

    def slow_disk(*given):
        if not waited:
            waited.extend(finished.acquire(timeout=60) for _ in videos)
        write(*given)

    monkeypatch.setattr(Store, "write", slow_disk)
    extract_group(planned.groups[0], SETTINGS, tmp_path, finished.release)
    assert waited == [True] * 3 and len(stored(planned, MOTION, tmp_path)) == 3
