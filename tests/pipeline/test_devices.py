from pathlib import Path

import pytest
import torch

from pipeline.devices import computes_bf16


@pytest.mark.skipif(not Path("/proc/cpuinfo").exists(), reason="needs Linux's list of the processor's features")
def test_torchs_private_word_on_bf16_is_still_there_and_agrees_with_the_kernel():
    assert computes_bf16(torch.device("cpu")) == ("avx512_bf16" in Path("/proc/cpuinfo").read_text().split())
