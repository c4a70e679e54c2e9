"""Whether torch can really use a GPU, and if not, what to install."""

import re
import warnings
from dataclasses import dataclass
from functools import cache

from reelcap.pipeline.devices.gpus import ask_driver, gpus_for, number_gpus_by_bus


@dataclass(frozen=True)
class Build:
    """One of the builds that PyTorch publishes."""

    tag: str
    least_driver: int
    capabilities: tuple[float, float]
    """The oldest and newest compute capability that it has kernels for."""


BUILDS = (Build("cu130", 580, (7.5, 12.9)), Build("cu126", 525, (5.0, 9.9)))
"""Best first."""
RELEASE = "torch==2.14.1 torchvision==0.29.1"
"""One that has both builds; later ones drop cu126."""


@cache
def cuda_fault(index: int) -> str:
    """Empty if a rehearsal runs there. `is_available` alone says yes to a card that torch has no kernels for."""
    import torch

    if not (torch.version.cuda or torch.version.hip):
        return "this torch was built without CUDA"
    from reelcap.pipeline.devices.rehearsal import choose_kernels, rehearse

    choose_kernels()
    try:
        with warnings.catch_warnings(action="ignore"):  # torch's own, which say less than we go on to
            rehearse(torch.device("cuda", index))
    except Exception as error:
        return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".") or type(error).__name__
    return ""


def has_gpu() -> bool:
    """Whether there is one that CUDA_VISIBLE_DEVICES does not hide, usable or not."""
    import torch

    number_gpus_by_bus()
    with warnings.catch_warnings(action="ignore"):
        return bool(gpus_for("auto")) or torch.cuda.is_available()


def remedy() -> str:
    """What would make torch work on this machine's GPUs."""
    import torch

    drivers, capabilities = _numbers(ask_driver("driver_version")), _numbers(ask_driver("compute_cap"))
    if not drivers:
        return "Install NVIDIA's driver, so that nvidia-smi lists the GPU."
    fitting = [one for one in BUILDS if all(one.capabilities[0] <= c <= one.capabilities[1] for c in capabilities)]
    if not fitting:
        return "No build of torch that Reelcap can use serves this GPU. Set extract.device and machine.device to cpu."
    working = [one for one in fitting if drivers[0] >= one.least_driver]
    if not working:
        return f"Upgrade NVIDIA's driver to {fitting[-1].least_driver} or later" + (
            "." if _is_installed(fitting[-1], torch.version.cuda) else f", and run: {_install_line(fitting[-1])}"
        )
    if any(_is_installed(one, torch.version.cuda) for one in working):
        return "This torch suits the GPU and its driver. See in nvidia-smi whether another program has filled it."
    return f"Run: {_install_line(working[0])}"


def _numbers(texts: list[str]) -> list[float]:
    return [float(found[0]) for text in texts if (found := re.match(r"\d+(\.\d+)?", text))]


def _is_installed(build: Build, cuda: str | None) -> bool:
    return build.tag == f"cu{(cuda or '').replace('.', '')}"


def _install_line(build: Build) -> str:
    return f"pip install --force-reinstall {RELEASE} --index-url https://download.pytorch.org/whl/{build.tag}"
