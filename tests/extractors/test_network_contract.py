"""Every network is held to one contract, and to a plain fp32 implementation that shares no layer with it."""

import shutil

import numpy as np
import pytest
import torch

from benchmarks.baselines.networks import plain_network
from reelcap.extractors.checkpoint import read_checkpoint
from reelcap.extractors.registry import SPECS, spec
from reelcap.pipeline.features import networks
from reelcap.pipeline.runs.costs.networks import feature_width
from tests.support.checkpoints import write_seeded
from tests.support.network_inputs import blocky_frames, inputs_for, least_cosine, load

# The width, and the side of a prepared frame.
SMALL = {
    "resnet18.a1_in1k": (512, 224),
    "frame-colours": (64, 48),
    "frame-difference": (82, 48),
    "log-mel": (128, None),
}
LARGE = {
    "inception_resnet_v2.tf_in1k": (1536, 299),
    "inception_v3.tf_in1k": (2048, 299),
    "i3d": (2048, 256),
    "i3d-inception": (1024, 224),
    "c3d": (4096, 112),
    "vggish": (128, None),
}


@pytest.fixture(scope="module", params=[*SMALL, *(pytest.param(name, marks=pytest.mark.slow) for name in LARGE)])
def case(request, tmp_path_factory):
    name, folder = request.param, tmp_path_factory.mktemp("network")
    if name == "i3d":
        pytest.importorskip("pytorchvideo")
    weights = write_seeded(name, folder) if spec(name).files else None
    yield name, folder, weights
    networks._loaded.clear()
    shutil.rmtree(folder)


def test_every_listed_extractor_is_tested():
    assert set(SPECS) - set(SMALL) - set(LARGE) == {"i3d-inception-shared"}  # in test_inception_i3d.py


def test_contract(case):
    name, folder, weights = case
    width, side = (SMALL | LARGE)[name]
    network = load(name, folder, weights)
    if side:
        for height, across in ((8, 8), (360, 200), (48, 640)):
            assert network.prepare(blocky_frames(1, height, across)).shape == (1, 3, side, side)

    inputs = inputs_for(network)
    features = network.run(inputs)
    assert (features.shape, features.dtype) == ((2, width), np.float32)
    assert feature_width(network) == width
    assert not np.allclose(features[0], features[1], rtol=1e-3)
    assert not any(isinstance(layer, torch.nn.modules.batchnorm._BatchNorm) for layer in network.extractor.modules())
    # The reference sees the second input alone, so this also shows that its neighbour in the batch did not matter.
    reference = plain_network(name, read_checkpoint(weights).tensors) if weights else network.run
    expected = np.asarray(reference(inputs[1:]))
    assert least_cosine(features[1:], expected) > 0.9999
    np.testing.assert_allclose(features[1:], expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "cosine"), [("fp32", 0.9999), ("auto", 0.999), ("bf16", 0.999)])
def test_cuda_keeps_the_answers(case, precision, cosine):
    name, folder, weights = case
    on_cpu, on_gpu = load(name, folder, weights), load(name, folder, weights, device="cuda", precision=precision)
    assert on_gpu.precision == (precision.replace("auto", "fp16") if weights else "fp32")
    # Block matching turns the devices' different rounding in resizing into different shifts on random frames.
    gpu_inputs = inputs_for(on_gpu if weights else on_cpu)
    assert least_cosine(on_gpu.run(gpu_inputs), on_cpu.run(inputs_for(on_cpu))) > cosine
