import numpy as np
import pytest
import torch

from benchmarks.baselines.networks import log_mel
from reelcap.extractors.log_mel import LogMel, mel_matrix
from tests.support.network_inputs import load

RIGHT, DOWN, LEFT, UP = 0, 2, 4, 6  # of the eight headings that begin a frame-difference vector


def test_log_mel_of_a_sine_has_its_reference_values():
    sine = torch.sin(2 * torch.pi * 1000 * torch.arange(48_000, dtype=torch.float64) / 16_000)
    frames = LogMel()(sine[None])[0]
    patches = frames[: 3 * 96]
    assert frames.shape == (298, 64)
    assert mel_matrix().sum().item() == pytest.approx(230.9136, abs=1e-4)
    assert [patches.mean(), patches.std(correction=0)] == pytest.approx([-3.42962, 2.12658], abs=2e-5)
    assert frames[0].argmax() == 19
    assert frames[0, [19, 0, 63]].tolist() == pytest.approx([4.81112, -4.48313, -4.60116], abs=2e-5)


def test_log_mel_of_noise_equals_a_numpy_version_even_under_autocast():
    noise = np.random.default_rng(0).uniform(-1, 1, (2, 15_600)).astype(np.float32)
    with torch.autocast("cpu", torch.bfloat16):
        ours = LogMel()(torch.from_numpy(noise))
    assert ours.shape == (2, 96, 64)
    np.testing.assert_allclose(ours, log_mel(noise), atol=1e-5)


def test_silence_is_zeros_like_a_video_without_sound(tmp_path):
    np.testing.assert_allclose(load("log-mel", tmp_path).run(torch.zeros(1, 15_600)), 0, atol=1e-5)


def motion_of(cache, down, right):
    """A textured patch on a plain ground, moved so many of 192 pixels between frames."""
    frames = np.full((3, 192, 192, 3), 40, np.uint8)
    texture = np.random.default_rng(0).integers(0, 256, (6, 6, 1)).repeat(12, axis=0).repeat(12, axis=1)
    for index, frame in enumerate(frames):
        top, left = 60 + (index - 1) * down, 60 + (index - 1) * right
        frame[top : top + 72, left : left + 72] = texture
    network = load("frame-difference", cache)
    return network.run(network.prepare(frames)[None])[0]


@pytest.mark.parametrize(("down", "right", "heading"), [(0, 12, RIGHT), (12, 0, DOWN), (0, -12, LEFT), (-12, 0, UP)])
def test_frame_difference_tells_the_direction(tmp_path, down, right, heading):
    headings = motion_of(tmp_path, down, right)[:8]
    assert headings.argmax() == heading
    assert headings[(heading + 4) % 8] < headings[heading] / 5


def test_frame_difference_tells_the_speed(tmp_path):
    # The reach is an eighth of the picture: 24 pixels here.
    speeds = [motion_of(tmp_path, 0, pixels)[RIGHT] for pixels in (4, 12, 20)]
    assert speeds == pytest.approx([4 / 24, 12 / 24, 20 / 24], rel=0.25)


def test_a_still_picture_has_no_motion(tmp_path):
    assert not motion_of(tmp_path, 0, 0).any()


def test_frame_colours_are_the_shares_of_a_frame_in_each_colour(tmp_path):
    frames = np.zeros((1, 48, 48, 3), np.uint8)
    frames[:, :12, :, 0] = 255
    network = load("frame-colours", tmp_path)
    shares = np.expm1(network.run(network.prepare(frames)[None])[0]).reshape(4, 4, 4)
    assert [shares[3, 0, 0], shares[0, 0, 0], shares.sum()] == pytest.approx([25, 75, 100], abs=0.01)
