"""What this machine has of what Reelcap needs, and the fix for each lack. Nothing is downloaded."""

import importlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from reelcap.data.errors import InputError
from reelcap.models.spec import Pretrained
from reelcap.pipeline.captioning.backends.settings import Choice, untrained_settings
from reelcap.pipeline.devices.choice import choose_device
from reelcap.pipeline.devices.cuda_faults import cuda_fault, has_gpu, remedy
from reelcap.pipeline.features.identity import Stream
from reelcap.pipeline.metrics.java import HOW_TO_GET_JAVA, java_available
from reelcap.pipeline.model_folder.settings import PRETRAINED
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.settings.loading import Recipe
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.settings.untrained import VLM
from reelcap.pipeline.tools.fetch import weighted_extractors, word_vectors
from reelcap.pipeline.weights.download import address
from reelcap.pipeline.weights.locate import as_input_errors, find_weights, weights_folder, weights_source
from reelcap.pipeline.weights.pretrained import (
    checked_pretrained,
    find_pretrained,
    pretrained_of,
    pretrained_source,
    require_libraries,
)
from reelcap.pipeline.weights.transformers_model import lacking_file
from reelcap.pipeline.weights.word_vectors import SOURCES, find_vectors

CODECS = ("h264", "hevc", "vp9", "av1", "mpeg4", "aac", "mp3", "opus")
LOW_SPACE_GIGABYTES = 5


@dataclass(frozen=True)
class Finding:
    subject: str
    state: Literal["ok", "missing", "broken"]
    """A run works around, or fetches, what is missing. It stops at what is broken."""
    found: str
    fix: str = ""


def examine(recipes: dict[str, Recipe], cache: Path) -> Iterator[Finding]:
    """`recipes` are by the name that `reelcap fetch` would be given."""
    models = [settings for recipe in recipes.values() for settings in recipe.values()]
    devices = {name for settings in models for name in (settings.extract.device, settings.machine.device)}
    yield from map(_device, sorted(devices))
    yield _java()
    yield _pyav()
    yield _decord()
    yield _space(cache)
    seen = set()
    for preset, recipe in recipes.items():
        for stream, settings in weighted_extractors(recipe, cache):
            if (key := (stream.name, *settings.weights.items())) not in seen:
                seen.add(key)
                yield _weights(stream, settings, preset, cache)
        for model in recipe.values():
            if (wanted := pretrained_of(model)) and (wanted.repo,) not in seen:
                seen.add((wanted.repo,))
                yield _pretrained(model, wanted, preset, cache)
        if preset == PRETRAINED:
            yield _default_captioner(cache)
        for name in word_vectors(recipe):
            if (name,) not in seen:
                seen.add((name,))
                yield _vectors(name, preset, cache)


def _device(name: str) -> Finding:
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
    found = f"CPU, {torch.get_num_threads()} threads, torch {torch.__version__}"
    if name == "cpu":
        return Finding("Device", "ok", found)
    fix = "The laptop presets suit a CPU; the others want an NVIDIA GPU."
    if shutil.which("nvidia-smi"):
        fix = "Check that nvidia-smi lists a GPU, and that CUDA_VISIBLE_DEVICES does not hide it."
    return Finding("Device", "missing", f"no GPU; {found}", fix)


def _java() -> Finding:
    if java_available():
        return Finding("Java", "ok", str(shutil.which("java")))
    return Finding("Java", "missing", "not found, so scores will lack METEOR", f"For METEOR, {HOW_TO_GET_JAVA}.")


def _pyav() -> Finding:
    fix = "pip install --force-reinstall --only-binary av av"
    try:
        av = importlib.import_module("av")
    except ImportError as error:
        return Finding("PyAV", "broken", str(error), fix)
    found = f"{av.__version__} with FFmpeg {av.ffmpeg_version_info}"
    if lacking := [codec for codec in CODECS if codec not in av.codecs_available]:
        return Finding("PyAV", "missing", f"{found}, without {', '.join(lacking)}", fix)
    return Finding("PyAV", "ok", found)


def _decord() -> Finding:
    try:
        return Finding("decord", "ok", importlib.import_module("decord").__version__)
    except (ImportError, OSError, RuntimeError) as error:
        return Finding(
            "decord", "broken", str(error), "pip install --force-reinstall decord (on ARM or macOS, decord2)"
        )


def _space(cache: Path) -> Finding:
    existing = next(folder for folder in (cache, *cache.parents) if os.path.exists(folder))  # noqa: PTH110 (never raises)
    elsewhere = "set REELCAP_CACHE to another folder."
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        return Finding("Cache", "broken", f"{cache} cannot be written to", f"Change its permissions, or {elsewhere}")
    free = shutil.disk_usage(existing).free / 1e9
    found = f"{cache}, {free:.1f} GB free"
    if free < LOW_SPACE_GIGABYTES:
        return Finding("Cache", "missing", found, f"Make room with `reelcap cache prune`, or {elsewhere}")
    return Finding("Cache", "ok", found)


def _weights(stream: Stream, settings: ExtractSettings, preset: str, cache: Path) -> Finding:
    from reelcap.pipeline.features.build import build_extractor

    name = stream.name
    try:
        if not (checkpoint := find_weights(name, settings, cache)):
            with as_input_errors():
                return _not_fetched(name, address(weights_source(name)), weights_folder(name, cache), preset)
        seeded = build_extractor(name, checkpoint, stream.settings).seeded
    except InputError as error:
        return Finding(name, "broken", "cannot be loaded", str(error))
    return Finding(name, "ok", f"{checkpoint}{' (seeded, not pretrained)' if seeded else ''}")


def _pretrained(settings: Settings, wanted: Pretrained, preset: str, cache: Path) -> Finding:
    try:
        require_libraries(settings)
    except InputError as error:
        return Finding(settings.model, "missing", "lacks a library", str(error))
    try:
        if find_pretrained(settings, cache):
            return Finding(settings.model, "ok", str(checked_pretrained(settings, cache)))
        with as_input_errors():
            files = address(pretrained_source(wanted))
    except InputError as error:
        return Finding(settings.model, "broken", "cannot be loaded", str(error))
    return _not_fetched(settings.model, files, weights_folder(wanted.repo, cache), preset)


def _default_captioner(cache: Path) -> Finding:
    name = untrained_settings(Choice()).table(VLM).checkpoint
    if lacking_file(folder := weights_folder(name, cache)):
        return _not_fetched("The captioner that needs no run", f"all the files of {name}", folder, PRETRAINED)
    return Finding("The captioner that needs no run", "ok", str(folder))


def _vectors(name: str, preset: str, cache: Path) -> Finding:
    if path := find_vectors(name, cache):
        return Finding(name, "ok", str(path))
    if name in SOURCES:
        return _not_fetched(name, address(SOURCES[name]), weights_folder(name, cache), preset)
    return Finding(name, "broken", "no such file", f"Give a file of word vectors, or {' or '.join(SOURCES)}.")


def _not_fetched(name: str, url: str, folder: Path, preset: str) -> Finding:
    return Finding(name, "missing", "fetched on first use", f"Run `reelcap fetch {preset}`, or put {url} in {folder}")
