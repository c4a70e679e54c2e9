import numpy as np
import pytest
import torch

from data.errors import InputError
from extractors.extractor import Extractor
from extractors.spec import ExtractorSpec
from pipeline.devices import choose_device, choose_dtype
from pipeline.features.networks import Network
from pipeline.settings.extract import ExtractSettings
from tests.support.checkpoints import write_seeded
from tests.support.network_inputs import inputs_for, least_cosine, load

INPUTS = torch.arange(22.0).view(11, 2)


class Doubler(Extractor):
    def __init__(self, room=100, error=torch.OutOfMemoryError):
        super().__init__()
        self.room, self.error, self.sizes = room, error, []

    def forward(self, inputs):
        self.sizes.append(len(inputs))
        if len(inputs) > self.room:
            raise self.error("no room")
        return 2 * inputs


def network_of(extractor, **options):
    return Network(extractor, ExtractorSpec("doubler", "sound", batch=8), ExtractSettings(device="cpu", **options))


def test_a_batch_that_does_not_fit_is_halved_and_nothing_is_lost():
    doubler = Doubler(room=3)
    np.testing.assert_array_equal(network_of(doubler).run(INPUTS), 2 * INPUTS)
    assert doubler.sizes == [8, 4, 2, 2, 2, 2, 2, 1]


def test_no_room_for_one_step_is_said_plainly():
    with pytest.raises(InputError, match="doubler does not fit"):
        network_of(Doubler(room=0)).run(INPUTS)


def test_other_errors_are_not_taken_for_lack_of_memory():
    with pytest.raises(RuntimeError, match="no room"):
        network_of(Doubler(room=4, error=RuntimeError)).run(INPUTS)


def test_fixed_batches_all_have_one_size():
    doubler = Doubler()
    np.testing.assert_array_equal(network_of(doubler, fixed_batches=True).run(INPUTS), 2 * INPUTS)
    assert doubler.sizes == [8, 8]


def test_features_that_overflow_are_refused():
    with pytest.raises(InputError, match="not finite"):
        network_of(Doubler()).run(torch.full((1, 2), 3e38))


def test_bf16_on_a_cpu_is_close_to_fp32_and_not_the_same(tmp_path):
    weights = write_seeded("test_resnet.r160_in1k", tmp_path)
    full, half = (load("test_resnet.r160_in1k", tmp_path, weights, precision=name) for name in ("auto", "bf16"))
    assert (full.precision, half.precision) == ("fp32", "bf16")
    exact, rounded = full.run(inputs_for(full)), half.run(inputs_for(half))
    assert rounded.dtype == np.float32
    assert least_cosine(rounded, exact) > 0.999
    assert not np.array_equal(rounded, exact)


@pytest.mark.parametrize("name", ["gpu", "cuda:99", "cuda:x", ""])
def test_a_device_that_is_not_there_is_refused(name):
    with pytest.raises(InputError, match="auto"):
        choose_device(name)


def test_automatic_precision_is_half_on_cuda_only():
    assert [choose_dtype("auto", torch.device(name)) for name in ("cuda", "cpu")] == [torch.float16, torch.float32]
