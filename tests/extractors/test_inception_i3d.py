from itertools import islice

import numpy as np
import pytest
import torch
from torch.nn import functional

from reelcap.extractors.max_pool import MaxPool
from reelcap.extractors.registry import spec
from reelcap.extractors.shared_windows import passes
from reelcap.pipeline.features.build import build_extractor
from tests.support.checkpoints import write_seeded
from tests.support.kinetics_weights import ARCHIVE, write_kinetics_checkpoint
from tests.support.network_inputs import load

SHARED = spec("i3d-inception-shared")
CLEAN_AND_JERK = 59  # of Kinetics-400's classes, in alphabetical order from 0


@pytest.mark.slow
@pytest.mark.skipif(not ARCHIVE.is_file(), reason="needs the weights that .ci/fetch-test-weights downloads")
def test_real_weights_recognise_clean_and_jerk(shared, tmp_path):
    av = pytest.importorskip("av")
    weights = write_kinetics_checkpoint(tmp_path)
    with av.open(shared / "with-sound" / "v_GGSY1Qvo990.mp4") as video:
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in islice(video.decode(video=0), 128, 192)])
    network = load("i3d-inception", tmp_path, weights)
    features = torch.from_numpy(network.run(network.prepare(frames)[None]))
    head = torch.load(weights)
    logits = functional.linear(features, head["logits.conv3d.weight"].flatten(1), head["logits.conv3d.bias"])
    assert logits.softmax(1)[0, CLEAN_AND_JERK] > 0.999


@pytest.mark.parametrize("size", [(4, 6, 8), (5, 7, 9), (1, 2, 3)])
@pytest.mark.parametrize(("kernel", "stride", "padding"), [(3, 1, 1), (3, 2, 1), (1, 2, 0)])
def test_max_pool_equals_torchs(size, kernel, stride, padding):
    maps = torch.randn(2, 3, *size, generator=torch.Generator().manual_seed(0))
    ours = MaxPool((kernel,) * 3, (stride,) * 3, (padding,) * 3)(maps)
    assert torch.equal(ours, functional.max_pool3d(maps, kernel, stride, padding))


def test_a_pass_has_a_row_for_each_window_and_one_window_alone_is_unchanged(tmp_path):
    weights = write_seeded("i3d-inception", tmp_path)
    shared, windowed = (build_extractor(name, weights).extractor for name in (SHARED.name, "i3d-inception"))
    frames = torch.randn(1, 40, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    assert shared(frames).shape == (1, 4, 1024)
    assert torch.equal(shared(frames[:, :16])[:, 0], windowed(frames[:, :16]))


@pytest.mark.parametrize(("duration", "steps"), [(0.04, 80), (8.9, 80), (50.0, 80), (9.0, 4), (3600.0, 80), (2.0, 1)])
def test_every_step_gets_a_window_within_four_frames_of_its_centre(duration, steps):
    planned = passes(SHARED, duration, steps)
    centres = [np.mean(one.times_seconds[8 * row : 8 * row + 16]) for one in planned for row in one.rows]
    np.testing.assert_allclose(centres, (np.arange(steps) + 0.5) / steps * duration, atol=4.001 / 25)
    assert all(len(one.times_seconds) == 16 + 8 * one.rows[-1] <= 136 for one in planned)
    assert sum(len(one.times_seconds) for one in planned) <= 16 * steps


def test_a_typical_clip_needs_under_a_fifth_of_the_frames():
    assert sum(len(one.times_seconds) for one in passes(SHARED, 8.9, 80)) == 136 + 104 < 80 * 16 / 5
