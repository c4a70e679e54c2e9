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

    def serves(self, capability: float) -> bool:
        oldest, newest = self.capabilities
        return oldest <= capability <= newest


BUILDS = (Build("cu130", 580, (7.5, 12.9)), Build("cu126", 525, (5.0, 9.9)))
"""The builds that Reelcap can recommend, best first."""
RELEASE = "torch==2.14.1 torchvision==0.29.1"
"""A release that has both builds; later ones drop cu126."""


@cache
def cuda_fault(index: int) -> str:
    """Why torch cannot use the GPU of this index, in a few words; empty if a rehearsal runs there.

    `is_available` alone says yes to a card that torch has no kernels for.
    """
    import torch

    if not (torch.version.cuda or torch.version.hip):
        return "this torch was built without CUDA"
    from reelcap.pipeline.devices.rehearsal import choose_kernels, rehearse

    choose_kernels()
    try:
        with warnings.catch_warnings(action="ignore"):  # torch's own, which say less than we go on to
            rehearse(torch.device("cuda", index))
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        first_sentence = first_line.partition(". ")[0].rstrip(".")
        return first_sentence or type(error).__name__
    return ""


def has_gpu() -> bool:
    """Whether there is a GPU that CUDA_VISIBLE_DEVICES does not hide, usable or not."""
    import torch

    number_gpus_by_bus()
    with warnings.catch_warnings(action="ignore"):
        return bool(gpus_for("auto")) or torch.cuda.is_available()


def remedy() -> str:
    """What would make torch work on this machine's GPUs."""
    import torch

    drivers = _leading_numbers(ask_driver("driver_version"))
    capabilities = _leading_numbers(ask_driver("compute_cap"))
    if not drivers:
        return "Install NVIDIA's driver, so that nvidia-smi lists the GPU."
    fitting = [build for build in BUILDS if all(map(build.serves, capabilities))]
    if not fitting:
        return "No build of torch that Reelcap can use serves this GPU. Set extract.device and machine.device to cpu."
    working = [build for build in fitting if drivers[0] >= build.least_driver]
    if not working:
        least_demanding = fitting[-1]
        upgrade = f"Upgrade NVIDIA's driver to {least_demanding.least_driver} or later"
        if _is_installed(least_demanding, torch.version.cuda):
            return f"{upgrade}."
        return f"{upgrade}, and run: {_install_line(least_demanding)}"
    if any(_is_installed(build, torch.version.cuda) for build in working):
        return "This torch suits the GPU and its driver. See in nvidia-smi whether another program has filled it."
    return f"Run: {_install_line(working[0])}"


def _leading_numbers(texts: list[str]) -> list[float]:
    """The number with which each text begins, such as 550.54 of "550.54.15". Texts with none are left out."""
    matches = (re.match(r"\d+(\.\d+)?", text) for text in texts)
    return [float(match[0]) for match in matches if match]


def _is_installed(build: Build, cuda: str | None) -> bool:
    """Whether `build` is the one for this version of CUDA, such as "12.6", with which torch was built."""
    return build.tag == f"cu{(cuda or '').replace('.', '')}"


def _install_line(build: Build) -> str:
    return f"pip install --force-reinstall {RELEASE} --index-url https://download.pytorch.org/whl/{build.tag}"
