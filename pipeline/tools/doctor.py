"""What this machine has of what Reelcap needs, and the fix for each lack. Nothing is downloaded."""

import importlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from reelcap.data.errors import InputError
from reelcap.pipeline.captioning.backends.settings import Choice, untrained_settings
from reelcap.pipeline.devices.choice import choose_device
from reelcap.pipeline.devices.cuda_faults import cuda_fault, has_gpu, remedy
from reelcap.pipeline.metrics.java import HOW_TO_GET_JAVA, java_available
from reelcap.pipeline.model_folder.settings import PRETRAINED
from reelcap.pipeline.needs import (
    Need,
    distinct_needs,
    needs_of_captioning,
    needs_of_recipe,
    needs_of_search,
    needs_of_speech,
)
from reelcap.pipeline.settings.loading import Recipe
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.weights.download import address
from reelcap.pipeline.weights.errors import as_input_errors

CODECS = ("h264", "hevc", "vp9", "av1", "mpeg4", "aac", "mp3", "opus")
LOW_SPACE_GIGABYTES = 5


@dataclass(frozen=True)
class Finding:
    """One line of the doctor's report."""

    subject: str
    state: Literal["ok", "missing", "broken"]
    """A run works around, or fetches, what is missing. It stops at what is broken."""
    found: str
    fix: str = ""


def examine(recipes: dict[str, Recipe], cache: Path) -> Iterator[Finding]:
    """Check the machine, and the weights of `recipes`, each of which is under the name that `reelcap fetch` takes."""
    models = [settings for recipe in recipes.values() for settings in recipe.values()]
    devices = {name for settings in models for name in (settings.extract.device, settings.machine.device)}
    yield from map(_device, sorted(devices))
    yield _java()
    yield _pyav()
    yield _decord()
    yield _space(cache)
    fetch_arguments: dict[Need, str] = {}
    for preset, recipe in recipes.items():
        fetch_arguments |= dict.fromkeys(needs_of_recipe(recipe, cache), preset)
        if preset == PRETRAINED:
            fetch_arguments |= _needs_without_a_run(next(iter(recipe.values())), cache)
    for need in distinct_needs(fetch_arguments):
        yield _weights(need, fetch_arguments[need])


def _needs_without_a_run(settings: Settings, cache: Path) -> dict[Need, str]:
    """What the default captioner, speech and search need, each with the arguments of `reelcap fetch` that get it."""
    (captioner,) = needs_of_captioning(None, untrained_settings(Choice()), cache)
    return {
        replace(captioner, subject="The captioner that needs no run"): PRETRAINED,
        **dict.fromkeys(needs_of_speech(settings, cache), "--speech"),
        **dict.fromkeys(needs_of_search(settings.extract, cache), "--match"),
    }


def _device(name: str) -> Finding:
    """Whether torch can use the device of this name, and what that device is."""
    import torch

    if name == "auto" and has_gpu() and (fault := cuda_fault(0)):
        return Finding("Device", "missing", f"torch cannot use the GPU ({fault}), so runs will use the CPU", remedy())
    try:
        device = choose_device(name)
    except InputError as error:
        return Finding("Device", "broken", str(error), "Or set extract.device and machine.device to auto.")
    if device.type == "cuda":
        cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        return Finding("Device", "ok", ", ".join(f"{card.name} ({card.total_memory / 1e9:.0f} GB)" for card in cards))
    if device.type == "mps":
        return Finding("Device", "ok", "mps, on which Reelcap is untried")
    cpu = f"CPU, {torch.get_num_threads()} threads, torch {torch.__version__}"
    if name == "cpu":
        return Finding("Device", "ok", cpu)
    fix = "The laptop presets suit a CPU; the others want an NVIDIA GPU."
    if shutil.which("nvidia-smi"):
        fix = "Check that nvidia-smi lists a GPU, and that CUDA_VISIBLE_DEVICES does not hide it."
    return Finding("Device", "missing", f"no GPU; {cpu}", fix)


def _java() -> Finding:
    if java_available():
        return Finding("Java", "ok", str(shutil.which("java")))
    return Finding("Java", "missing", "not found, so scores will lack METEOR", f"For METEOR, {HOW_TO_GET_JAVA}.")


def _pyav() -> Finding:
    """Whether PyAV loads, and has the common codecs."""
    fix = "pip install --force-reinstall --only-binary av av"
    try:
        av = importlib.import_module("av")
    except ImportError as error:
        return Finding("PyAV", "broken", str(error), fix)
    version = f"{av.__version__} with FFmpeg {av.ffmpeg_version_info}"
    if lacking := [codec for codec in CODECS if codec not in av.codecs_available]:
        return Finding("PyAV", "missing", f"{version}, without {', '.join(lacking)}", fix)
    return Finding("PyAV", "ok", version)


def _decord() -> Finding:
    try:
        return Finding("decord", "ok", importlib.import_module("decord").__version__)
    except (ImportError, OSError, RuntimeError) as error:
        return Finding(
            "decord", "broken", str(error), "pip install --force-reinstall decord (on ARM or macOS, decord2)"
        )


def _space(cache: Path) -> Finding:
    """Whether the cache folder, or the nearest folder above it that exists, can be written to and has room."""
    existing = next(folder for folder in (cache, *cache.parents) if os.path.exists(folder))  # noqa: PTH110 (never raises)
    elsewhere = "set REELCAP_CACHE to another folder."
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        return Finding("Cache", "broken", f"{cache} cannot be written to", f"Change its permissions, or {elsewhere}")
    free = shutil.disk_usage(existing).free / 1e9
    room = f"{cache}, {free:.1f} GB free"
    if free < LOW_SPACE_GIGABYTES:
        return Finding("Cache", "missing", room, f"Make room with `reelcap cache prune`, or {elsewhere}")
    return Finding("Cache", "ok", room)


def _weights(need: Need, fetch_arguments: str) -> Finding:
    """Whether some weights are on this machine and can be used, and if they are not here, how to get them."""
    weights = need.weights
    try:
        weights.require_libraries()
    except InputError as error:
        return Finding(need.subject, "missing", "lacks a library", str(error))
    try:
        if path := weights.find():
            return Finding(need.subject, "ok", _checked_path(need, path))
        with as_input_errors():
            url = address(weights.source())
    except InputError as error:
        return Finding(need.subject, "broken", "cannot be loaded", str(error))
    fix = f"Run `reelcap fetch {fetch_arguments}`, or put {url} in {weights.location}"
    return Finding(need.subject, "missing", "fetched on first use", fix)


def _checked_path(need: Need, path: Path) -> str:
    """The path of weights that are on this machine, with a remark if they are made up. Unusable ones are refused."""
    if not need.stream:
        need.obtain()  # which has nothing to download, and only checks them
        return str(path)
    from reelcap.pipeline.features.build import build_extractor

    extractor = build_extractor(need.stream.name, path, need.stream.settings)
    return f"{path} (seeded, not pretrained)" if extractor.seeded else str(path)
