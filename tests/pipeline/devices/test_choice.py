import os
import pwd
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pytest
import torch

from reelcap.data.errors import InputError
from reelcap.pipeline.devices import choice, cuda_faults, resources
from reelcap.pipeline.devices.choice import choose_device, computes_bf16
from reelcap.pipeline.devices.gpus import Gpu
from reelcap.pipeline.log import log
from reelcap.pipeline.settings.loading import load_recipe
from reelcap.pipeline.tools.doctor import examine


@pytest.mark.skipif(not Path("/proc/cpuinfo").exists(), reason="needs Linux's list of the processor's features")
def test_torchs_private_word_on_bf16_is_still_there_and_agrees_with_the_kernel():
    assert computes_bf16(torch.device("cpu")) == ("avx512_bf16" in Path("/proc/cpuinfo").read_text().split())


@pytest.fixture
def unusable_gpu(tmp_path, monkeypatch):
    """A stand-in nvidia-smi lists a card, and torch's first kernel fails on it."""

    def install(driver, capability, cuda="13.0"):
        answers = f"*uuid*) echo GPU-aa;; *driver*) echo {driver};; *compute*) echo {capability};;"
        (tmp_path / "nvidia-smi").write_text(f'#!/bin/sh\ncase "$1" in {answers} esac')
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setattr(torch.version, "cuda", cuda)

    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore words")

    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    for remembered in (cuda_faults.cuda_fault, choice._gpu_works):
        remembered.cache_clear()
    yield install
    for remembered in (cuda_faults.cuda_fault, choice._gpu_works):
        remembered.cache_clear()


@pytest.mark.parametrize(
    ("driver", "capability", "cuda", "advice"),
    [
        (
            "580.65.06",
            "7.0",
            "13.0",
            "no kernel image.*device\\. Run: pip install .*torchvision==.*/whl/cu126$",
        ),  # a V100
        ("535.104.05", "8.0", "13.0", "Run: pip install .*/whl/cu126$"),
        ("590.44", "9.0", None, "built without CUDA. Run: pip install .*/whl/cu130$"),
        ("570.86", "12.0", "13.0", r"Upgrade NVIDIA's driver to 580 or later\.$"),
        ("470.57", "7.0", "13.0", "driver to 525 or later, and run: pip install .*/whl/cu126$"),
        ("470.57", "3.7", "13.0", "No build of torch"),
        ("580.65", "8.6", "13.0", "This torch suits"),
    ],
)
def test_a_gpu_that_cannot_be_used_gets_the_remedy_that_fits_it(unusable_gpu, driver, capability, cuda, advice):
    unusable_gpu(driver, capability, cuda)
    with pytest.raises(InputError, match=advice):
        choose_device("cuda")


def test_auto_says_why_it_takes_the_cpu_and_so_does_doctor(unusable_gpu, tmp_path, monkeypatch):
    unusable_gpu("580.65.06", "7.0")
    monkeypatch.setattr(log, "warning", (said := []).append)
    assert [choose_device("auto").type for _ in range(2)] == ["cpu", "cpu"]
    (warning,) = said
    finding = next(examine({"demo": load_recipe("demo")}, tmp_path))
    assert "The CPU is used instead" in warning
    assert "no kernel image" in finding.found
    assert warning.endswith(finding.fix)
    assert finding.fix.endswith("cu126")


def test_mps_is_taken_only_by_name_and_where_it_exists(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(InputError, match="Apple silicon"):
        choose_device("mps")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert (choose_device("mps").type, computes_bf16(choose_device("mps"))) == ("mps", False)
    assert choose_device("auto").type != "mps"


def test_a_user_with_no_passwd_entry_can_lock_a_gpu(tmp_path, monkeypatch):
    for name in ("LOGNAME", "USER", "LNAME", "USERNAME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    held = Gpu("GPU-aa", "0").try_lock()
    assert (held.is_locked, Gpu("GPU-aa", "0").try_lock()) == (True, None)


@pytest.mark.parametrize(
    ("line", "folder", "limit", "entry", "unlimited"),
    [
        ("0::/job/step", "job", "memory.max", "anon", "max"),
        ("4:memory:/job/step", "memory/job", "memory.limit_in_bytes", "total_rss", 2**63),
    ],
)
def test_a_jobs_memory_limit_counts_though_it_is_set_on_a_parent_group(tmp_path, line, folder, limit, entry, unlimited):
    (tmp_path / "cgroup").write_text(f"1:cpu:/\n{line}\n")
    (tmp_path / folder / "step").mkdir(parents=True)
    for group, value in ((folder, 1000), (f"{folder}/step", unlimited)):
        (tmp_path / group / limit).write_text(f"{value}\n")
        (tmp_path / group / "memory.stat").write_text(f"file 600\n{entry} 300\n")
    assert min(resources._room_in_cgroups(tmp_path / "cgroup", tmp_path)) == 700


def test_cuda_is_told_to_number_the_cards_as_nvidia_smi_does_before_it_starts(monkeypatch):
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    monkeypatch.setattr(cuda_faults, "gpus_for", lambda _: [])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: orders.append(os.environ.get("CUDA_DEVICE_ORDER")))
    orders = []
    with pytest.raises(InputError):
        choose_device("cuda:99")
    assert orders[0] == "PCI_BUS_ID"


@pytest.mark.skipif(not torch.version.cuda, reason="a torch without CUDA probes nothing")
def test_after_the_probe_attention_does_not_go_to_cudnn():
    torch.backends.cuda.enable_cudnn_sdp(True)
    cuda_faults.cuda_fault.__wrapped__(0)
    assert not torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.skipif(not hasattr(torch.backends, "python_native"), reason="this torch compiles no kernels as it runs")
@pytest.mark.slow
def test_after_the_probe_a_gpus_batched_product_needs_no_compiler():
    """In a new process that has imported torch first, as a user's program may have."""
    script = """
import torch
from reelcap.pipeline.devices.cuda_faults import cuda_fault
by_triton = lambda: "/_native/" in torch._C._dispatch_dump("aten::bmm")
print(by_triton(), (cuda_fault(0), by_triton())[1])
"""
    before, after = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    if before == "False":
        pytest.skip("this build of torch does not send it to Triton")
    assert after == "False"


@pytest.mark.parametrize(
    ("quota", "sharers", "free_bytes", "decoders"),
    [
        ("max", "", 1e12, (32, 32)),
        ("1600000", "", 1e12, (16, 8)),
        ("max", "8", 1e12, (12, 6)),
        ("max", "", 1e9, (2, 2)),
    ],
)
def test_decoders_follow_this_workers_cores_and_memory(tmp_path, monkeypatch, quota, sharers, free_bytes, decoders):
    (tmp_path / "cpu.max").write_text(f"{quota} 100000\n")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(96), raising=False)
    monkeypatch.setattr(resources, "usable_cores", partial(resources.usable_cores, tmp_path / "cpu.max"))
    monkeypatch.setattr(resources, "free_host_bytes", lambda: free_bytes)
    monkeypatch.setenv(resources.SHARERS, sharers)
    assert (resources.decoder_count(networks_on_cpu=False), resources.decoder_count(networks_on_cpu=True)) == decoders
