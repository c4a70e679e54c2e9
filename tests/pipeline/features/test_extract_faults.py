import errno
import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from reelcap.data.store.store import Store
from reelcap.data.video import decoders
from reelcap.data.video.decoders import close_idle, decode_all
from reelcap.data.video.grid import Windows
from reelcap.data.video.messages import PIECE_BYTES, DecodeRequest, Done, Frames, Listening, Start
from reelcap.pipeline.features.groups import extract_group
from reelcap.pipeline.features.identity import Stream
from reelcap.pipeline.features.plan import manifest, plan
from reelcap.pipeline.features.stored import open_features
from reelcap.pipeline.settings.extract import ExtractSettings
from tests.support.processes import decoders_of, running, wait_until
from tests.support.videos import shown_seconds, write_video

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks at processes through /proc")

SETTINGS = ExtractSettings(device="cpu", workers=2, group_size=4, fixed_batches=True)
STREAMS = [Stream("frame-difference", 6), Stream("log-mel", 6)]

# Extracts a folder in a process of its own. Given a number, it stops dead at that file's renaming and says so.
EXTRACT = f"""
import itertools, os, sys, time
from pathlib import Path
from reelcap.pipeline.features.groups import extract_group
from reelcap.pipeline.features.plan import ExtractSettings, Stream, plan
videos, cache, settings = {{p.stem: p for p in sorted(Path(sys.argv[1]).iterdir())}}, Path(sys.argv[2]), {SETTINGS!r}
planned = plan(videos, {STREAMS!r}, settings, cache)
count, rename = itertools.count(1), Path.replace
def stopping(source, target):
    if str(next(count)) in sys.argv[3:]:
        print("stopped", flush=True)
        time.sleep(3600)
    return rename(source, target)
Path.replace = stopping
print("planned", flush=True)
sys.stdin.readline()
sys.exit(sum(len(extract_group(group, settings, cache).failed) for group in planned.groups))
"""


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    return {f"v{seed}": write_video(folder / f"v{seed}.mp4", 1 + seed / 5, seed % 3, seed) for seed in range(8)}


def finish(videos, cache):
    """Run to the end. Returns the plan and every stream's features."""
    planned = plan(videos, STREAMS, SETTINGS, cache)
    assert not [failure for group in planned.groups for failure in extract_group(group, SETTINGS, cache).failed]
    streams = [open_features(manifest(planned, stream, cache), cache) for stream in STREAMS]
    return planned, np.concatenate([[stream[video] for video in videos] for stream in streams], axis=2)


@pytest.fixture(scope="module")
def undisturbed(videos, tmp_path_factory):
    return finish(videos, tmp_path_factory.mktemp("cache"))[1]


def start_extraction(videos, cache, *stop_at):
    command = [sys.executable, "-c", EXTRACT, videos["v0"].parent, cache, *map(str, stop_at)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def last_messages(requests, stall_seconds=120):
    return list(dict(filter(None, decode_all(requests, 1, stall_seconds))).values())


# A run renames 20 files: for each of two groups, four filmstrips, and three files for each of two shards.
FIRST_KILL, *MORE_KILLS = random.Random(4).sample(range(5, 21), 4)


@pytest.mark.parametrize("moment", [FIRST_KILL, *(pytest.param(one, marks=pytest.mark.slow) for one in MORE_KILLS)])
def test_after_a_kill_only_what_was_lost_is_redone(videos, undisturbed, tmp_path, moment):
    with start_extraction(videos, tmp_path, moment) as process:
        try:
            print(file=process.stdin, flush=True)
            assert [process.stdout.readline() for _ in range(2)] == ["planned\n", "stopped\n"]
            children = decoders_of(process.pid)
        finally:
            process.kill()
    assert children
    wait_until(lambda: not any(map(running, children)))
    shards = len(list(tmp_path.glob("features/*/*.h5")))
    planned, features = finish(videos, tmp_path)
    assert sum(len(one.identities) for group in planned.groups for one in group.videos) == 16 - 4 * shards
    assert np.array_equal(features, undisturbed)


@pytest.mark.slow
def test_two_runs_can_fill_one_cache_at_once(videos, undisturbed, tmp_path):
    with start_extraction(videos, tmp_path) as one, start_extraction(videos, tmp_path) as other:
        assert one.stdout.readline() == other.stdout.readline() == "planned\n"
        one.stdin.close()
        other.stdin.close()
    assert one.returncode == other.returncode == 0
    planned, features = finish(videos, tmp_path)
    assert planned.cached == 8 and np.array_equal(features, undisturbed)


def test_groups_can_be_extracted_from_threads_at_once(videos, undisturbed, tmp_path):
    groups = plan(videos, STREAMS, SETTINGS, tmp_path).groups
    with ThreadPoolExecutor(2) as threads:
        assert [r.extracted for r in threads.map(lambda g: extract_group(g, SETTINGS, tmp_path), groups)] == [4, 4]
    assert np.array_equal(finish(videos, tmp_path)[1], undisturbed)


def test_a_damaged_shard_costs_only_its_own_videos(videos, undisturbed, tmp_path):
    planned, _ = finish(videos, tmp_path)
    os.truncate(next(iter(Store(tmp_path, planned.identities[STREAMS[0]]).shards)), 5000)
    planned, features = finish(videos, tmp_path)
    assert [(one.video, len(one.identities)) for one in planned.groups[0].videos] == [(f"v{n}", 1) for n in range(4)]
    assert planned.cached == 4 and np.array_equal(features, undisturbed)


def test_a_full_disk_is_a_plain_error_that_leaves_the_store_whole(videos, undisturbed, tmp_path, monkeypatch):
    first, second = plan(videos, STREAMS, SETTINGS, tmp_path).groups
    extract_group(first, SETTINGS, tmp_path)
    write_bytes = Path.write_bytes

    def no_room_for_shards(path, content):
        if "features" in path.parts:
            write_bytes(path, content[:100])
            path = Path("/dev/full")
        return write_bytes(path, content)

    with monkeypatch.context() as patch, pytest.raises(OSError) as raised:
        patch.setattr(Path, "write_bytes", no_room_for_shards)
        extract_group(second, SETTINGS, tmp_path)
    assert raised.value.errno == errno.ENOSPC and not list(tmp_path.rglob("*.partial"))
    planned, features = finish(videos, tmp_path)
    assert planned.cached == 4 and np.array_equal(features, undisturbed)


def test_a_hung_decoder_is_ended_and_its_video_is_tried_again_next_time(videos, undisturbed, tmp_path):
    close_idle()
    last_messages([DecodeRequest(videos["v0"])])
    (hung,) = decoders_of(os.getpid())
    (group,) = plan({"v0": videos["v0"]}, STREAMS, SETTINGS, tmp_path).groups
    os.kill(hung, signal.SIGSTOP)
    (failure,) = extract_group(group, replace(SETTINGS, stall_seconds=0.2), tmp_path).failed
    assert failure.reason == "the decoder made no progress for 0.2 s and was ended" and not running(hung)
    assert np.array_equal(finish(videos, tmp_path)[1], undisturbed)


@pytest.fixture(scope="module")
def long_request(tmp_path_factory):
    """More pieces than the queue and the socket hold, so its decoder cannot finish until they are taken."""
    path = write_video(tmp_path_factory.mktemp("long") / "a.mp4", 5, size=(640, 360), options={"preset": "ultrafast"})
    return DecodeRequest(path, (Windows(125),))


def test_a_crash_fails_one_video_and_the_next_gets_a_new_decoder(videos, long_request, monkeypatch):
    monkeypatch.setattr(decoders, "QUEUED_MESSAGES", 1)
    close_idle()
    messages = filter(None, decode_all([long_request, DecodeRequest(videos["v0"])], 1, 120))
    assert isinstance(next(messages)[1], Start)
    os.kill(*decoders_of(os.getpid()), signal.SIGKILL)
    last = dict(messages)
    assert last[0].reason == "the decoder crashed (exit status -9)" and last[1] == Done()


def test_stopping_early_ends_the_decoder_at_work(long_request, monkeypatch):
    monkeypatch.setattr(decoders, "QUEUED_MESSAGES", 1)
    close_idle()
    with closing(decode_all([long_request] * 2, 1, 120)) as messages:
        next(filter(None, messages))
        assert decoders_of(os.getpid())
    assert not decoders_of(os.getpid())


def test_a_decoder_outlives_the_thread_that_asked_for_it_and_loads_no_torch(videos):
    close_idle()
    requests = [DecodeRequest(videos["v1"], (Windows(2),), Listening(16_000, 15_600, (2,)))]
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(last_messages, requests).result() == [Done()]
    (decoder,) = decoders_of(os.getpid())
    assert last_messages(requests) == [Done()] and decoders_of(os.getpid()) == [decoder]
    libraries = Path(f"/proc/{decoder}/maps").read_text()
    assert "libdecord" in libraries and "libtorch" not in libraries


def test_a_users_own_data_package_does_not_shadow_ours(videos, tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "__init__.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    close_idle()
    assert last_messages([DecodeRequest(videos["v0"])]) == [Done()]


def test_even_a_hung_decoder_dies_with_its_parent():
    script = "from reelcap.data.video.decoders import Decoder; "
    script += "kept = Decoder(); print(kept.process.pid, flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        decoder = int(parent.stdout.readline())
        os.kill(decoder, signal.SIGSTOP)
        parent.kill()
    wait_until(lambda: not running(decoder))


def test_pieces_arrive_whole_through_memory_that_is_reused(long_request):
    """Every piece is held until the end, by when the shared memory has carried all the later ones."""
    shared = []
    messages = decode_all([long_request], 1, 120, lambda array: shared.append(array.ctypes.data) or array.copy())
    pieces = [message for _, message in filter(None, messages) if isinstance(message, Frames)]
    assert len(shared) == len(pieces) > 4 and len(set(shared)) == 1
    shown = [shown_seconds(frame) for piece in pieces for frame in piece.pixels]
    assert shown == pytest.approx([number / 25 for number in range(125)])


def test_a_frame_larger_than_the_shared_memory_arrives_too(tmp_path):
    path = write_video(tmp_path / "a.mp4", 0.08, size=(3200, 1800), options={"preset": "ultrafast"})
    messages = filter(None, decode_all([DecodeRequest(path, (Windows(2, short_side=1800),))], 1, 120))
    pieces = [message.pixels for _, message in messages if isinstance(message, Frames)]
    assert pieces[0].nbytes > PIECE_BYTES and [shown_seconds(frame) for (frame,) in pieces] == [0, 0.04]


def test_memory_that_was_pinned_is_let_go_if_a_piece_cannot_be_kept(long_request):
    def full_gpu(array):
        array.base.unpin = lambda: unpinned.append(True)
        raise MemoryError

    close_idle()
    unpinned = []
    with pytest.raises(MemoryError):
        list(decode_all([long_request], 1, 120, full_gpu))
    assert unpinned == [True] and not decoders_of(os.getpid())
