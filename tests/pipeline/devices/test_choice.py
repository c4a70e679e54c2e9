import os
import pwd
import tempfile
from pathlib import Path

import pytest
import torch

from data.errors import InputError
from pipeline.devices import choice, cuda_faults, memory
from pipeline.devices.choice import choose_device, computes_bf16
from pipeline.devices.gpus import Gpu
from pipeline.load_settings import load_recipe
from pipeline.log import log
from pipeline.tools.doctor import examine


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
    assert min(memory._room_in_cgroups(tmp_path / "cgroup", tmp_path)) == 700
