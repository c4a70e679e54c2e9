import numpy as np
import pytest
from PIL import Image, ImageFilter

from reelcap.data.video.shots.key_frames import key_frames

BLACK, WHITE = (np.full((96, 128, 3), level, np.uint8) for level in (0, 255))


def scene(seed):
    return np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8).repeat(16, 0).repeat(16, 1)


def noisy(frame, seed):
    return (frame + np.random.default_rng(seed).normal(0, 3, frame.shape)).clip(0, 255).astype(np.uint8)


def blurred(frame):
    return np.asarray(Image.fromarray(frame).filter(ImageFilter.GaussianBlur(5)))


def test_a_still_scene_needs_one_frame():
    assert len(key_frames([noisy(scene(0), seed) for seed in range(24)], 4)) == 1


def test_each_shot_is_shown_once_in_order_and_the_longest_ones_first():
    shots = [0] * 3 + [1] * 10 + [2] * 6 + [1] * 5
    frames = list(map(scene, shots))
    assert [[shots[place] for place in key_frames(frames, most)] for most in (1, 2, 8)] == [[1], [1, 2], [0, 1, 2]]


@pytest.mark.parametrize(
    "blank", [BLACK, WHITE, noisy(BLACK, 0), scene(1) // 16], ids=["black", "white", "noise", "dim"]
)
def test_no_blank_frame_is_taken_while_there_is_another(blank):
    assert key_frames([blank] * 20 + [scene(0)] + [blank] * 3, 4) == [20]
    assert key_frames([blank] * 24, 4) == [0]


@pytest.mark.parametrize("count", [2, 20])
def test_no_blurred_frame_is_taken_while_there_are_sharp_ones(count):
    frames = [blurred(scene(seed % 2)) for seed in range(count)] + [scene(0)] * (24 - count)
    assert key_frames(frames, 4) == [count]


def test_a_dark_clip_is_still_seen_whole():
    assert key_frames([scene(0) // 8, BLACK, scene(1) // 8], 4) == [0, 2]


@pytest.mark.parametrize("blank", [BLACK, WHITE], ids=["black", "white"])
def test_a_logo_and_black_bars_do_not_fill_a_blank_frame(blank):
    frames = np.stack([scene(0)] * 8 + [blank] * 8 + [scene(1)] * 8)
    frames[:, :12] = frames[:, -12:] = 0
    frames[:, 16:26, 4:24] = 255
    assert key_frames(frames, 3) == [0, 16]
