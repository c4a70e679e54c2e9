import csv
from collections import Counter

import av
import numpy as np
import pytest
import torch

from reelcap.pipeline.tools.demo_clips import demo_scenes, render_demo
from tests.support.network_inputs import load

CLIPS = 20


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    videos, captions = render_demo(tmp_path_factory.mktemp("demo"), clips=CLIPS)
    with captions.open(newline="") as file:
        return videos, list(csv.DictReader(file))


def decoded(path):
    with av.open(path) as video:
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)])
    with av.open(path) as video:
        return frames, np.concatenate([frame.to_ndarray()[0] for frame in video.decode(audio=0)])


def test_every_clip_has_three_captions_and_one_split(demo):
    videos, rows = demo
    assert Counter(row["video"] for row in rows) == {path.stem: 3 for path in videos.iterdir()}
    assert Counter(row["split"] for row in rows) == {"train": 42, "val": 9, "test": 9}


def test_no_scene_comes_twice():
    assert len(set(demo_scenes(256, seed=0))) == 256


def test_the_captions_are_true_of_the_colour_motion_and_sound(demo, tmp_path):
    videos, rows = demo
    motion, hearing = load("frame-difference", tmp_path), load("log-mel", tmp_path)
    heard = []
    for row in rows[::3]:
        frames, samples = decoded(videos / f"{row['video']}.mp4")
        lit = frames[0][frames[0].max(axis=2) > 180].mean(axis=0) > 180
        colours = {(1, 0, 0): "red", (0, 1, 0): "green", (0, 0, 1): "blue", (1, 1, 0): "yellow"}
        assert colours[tuple(lit.astype(int))] in row["caption"].split()
        heading = motion.run(motion.prepare(frames[[8, 12, 16]])[None])[0, :8:2].argmax()
        assert ("right", "downwards", "left", "upwards")[heading] in row["caption"].split()
        heard.append(hearing.run(torch.from_numpy(samples[None, 8000:23600]))[0])
    sounds = [row["caption"].split()[-1] for row in rows[::3]]
    nearest = np.argsort(-np.corrcoef(heard), axis=1)[:, 1]
    assert [sounds[index] for index in nearest] == sounds


def test_rendering_again_gives_the_same_files(demo, tmp_path):
    again, _ = render_demo(tmp_path, clips=3)
    assert [path.read_bytes() == (demo[0] / path.name).read_bytes() for path in again.iterdir()] == [True] * 3
