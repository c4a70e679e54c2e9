from concurrent.futures import ThreadPoolExecutor
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch

from reelcap.data.errors import InputError
from reelcap.extractors.extractor import Extractor
from reelcap.extractors.spec import ExtractorSpec
from reelcap.pipeline.devices.choice import choose_device, extraction_dtype
from reelcap.pipeline.features.inference_threads import inference_thread_count, inference_threads
from reelcap.pipeline.features.networks import Network
from reelcap.pipeline.log import log
from reelcap.pipeline.settings.extract import ExtractSettings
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
    return Network(
        lambda: extractor, ExtractorSpec("doubler", "sound", batch=8), ExtractSettings(device="cpu", **options)
    )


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


def test_features_that_overflow_fp16_are_redone_in_a_wider_type_with_a_notice(monkeypatch):
    class Large(Extractor):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(2, 1, bias=False)
            torch.nn.init.constant_(self.layer.weight, 2.0**17)  # which fp16 cannot hold either

        def forward(self, inputs):
            return self.layer(inputs)

    monkeypatch.setattr(log, "warning", (said := []).append)
    network = Network(
        Large, ExtractorSpec("large", "sound", files=("w",)), ExtractSettings(device="cpu", precision="fp16")
    )
    assert network.precision == "fp16"
    for _ in range(2):
        np.testing.assert_array_equal(network.run(INPUTS)[:, 0], 2**17 * INPUTS.sum(1))
    assert network.precision in ("bf16", "fp32")
    assert ["large overflow fp16" in notice for notice in said] == [True]


def test_resizing_and_gathering_are_halved_too():
    def scarce(work):
        def limited(items):
            if len(items) > 2:
                raise torch.OutOfMemoryError("no room")
            return work(items)

        return limited

    doubler = Doubler()
    doubler.prepare = scarce(lambda frames: frames + 1)
    network = network_of(doubler)
    assert torch.equal(network.prepare(INPUTS), INPUTS + 1)
    gathered = MagicMock(__len__=lambda _: len(INPUTS), __getitem__=lambda _, some: scarce(torch.clone)(INPUTS[some]))
    assert network.run(gathered).tolist() == (2 * INPUTS).tolist()
    assert doubler.sizes == [2] * 5 + [1]


def test_lanes_divide_torchs_threads_and_leave_everyone_elses_as_they_were():
    def in_a_new_thread():
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(torch.get_num_threads).result()

    before = torch.get_num_threads()
    torch.set_num_threads(6)
    try:
        assert [inference_thread_count(torch.device("cpu"), side_by_side) for side_by_side in (True, False)] == [3, 1]
        with inference_threads(3) as pool:
            assert pool.submit(torch.get_num_threads).result() == 2
            assert (torch.get_num_threads(), in_a_new_thread()) == (6, 6)
    finally:
        torch.set_num_threads(before)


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
    assert [extraction_dtype("auto", torch.device(name)) for name in ("cuda", "cpu")] == [torch.float16, torch.float32]
