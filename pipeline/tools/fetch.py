"""Everything that a preset, a finished run or a back end would download, fetched ahead of time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from reelcap.data.errors import InputError
from reelcap.extractors.registry import spec
from reelcap.pipeline.captioning.backends.model import model_of
from reelcap.pipeline.captioning.backends.settings import Choice, model_and_settings, untrained_settings
from reelcap.pipeline.features.identity import streams_of
from reelcap.pipeline.model_folder.card import model_folders
from reelcap.pipeline.model_folder.remote_run import with_starts
from reelcap.pipeline.model_folder.settings import PRETRAINED, run_settings
from reelcap.pipeline.needs import (
    Need,
    distinct_needs,
    needs_of_captioning,
    needs_of_recipe,
    needs_of_search,
    needs_of_speech,
)
from reelcap.pipeline.settings.backends import BACKENDS
from reelcap.pipeline.settings.loading import PRESETS, load_recipe, names_in, split_override
from reelcap.pipeline.settings.plugins import plugin_of
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.weights.pretrained import pretrained_weights


@dataclass(frozen=True)
class Fetched:
    files: list[tuple[str, Path]] = field(default_factory=list)
    """Each thing that is now on this machine, with its file or folder."""
    failures: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    """A sentence for each thing that may still need a network, though nothing failed."""


def fetch_all(
    target: str,
    overrides: Sequence[str],
    cache: Path,
    model: str | None = None,
    server: str | None = None,
    speech: bool = False,
    match: bool = False,
) -> Fetched:
    """Download what `target` needs, or else what `caption` needs with `model` or `server`, and what the options add.

    One failure does not stop the rest, so a single try lists all that must be brought by hand.
    """
    if model or server:
        _, settings = model_and_settings(Choice(target, model, server, overrides=overrides))
        models = [settings]
        needs = needs_of_captioning(None, settings, cache)
    elif target not in names_in(PRESETS) and Path(target).is_dir():
        models, needs = _models_and_needs_of_run(Path(target), overrides, cache)
    else:
        models, needs = _models_and_needs_of_preset(target, overrides, cache)
    of_speech = needs_of_speech(models[0], cache)
    of_search = needs_of_search(models[0].extract, cache)
    if speech:
        needs += of_speech
    if match:
        needs += of_search

    fetched = Fetched()
    for need in needs:
        try:
            path = need.obtain()
        except InputError as error:
            fetched.failures.append(str(error))
            continue
        if path and (need.subject, path) not in fetched.files:
            fetched.files.append((need.subject, path))
    _try_plugins(models, cache, fetched)
    if server:
        fetched.caveats.append("Captioning will need the server.")
    if not _are_here(of_speech):
        fetched.caveats.append("Whisper, which --speech needs, is not there. To fetch it too, add --speech.")
    if not _are_here(of_search):
        fetched.caveats.append("SigLIP, which --match and search need, is not all there. To fetch it too, add --match.")
    return fetched


def _models_and_needs_of_run(run: Path, overrides: Sequence[str], cache: Path) -> tuple[list[Settings], list[Need]]:
    """The settings of a finished run's models, and what captioning with them needs."""
    models = {folder: run_settings(folder, overrides) for folder in model_folders(run).values()}
    needs = [need for folder, settings in models.items() for need in needs_of_captioning(folder, settings, cache)]
    return list(models.values()), needs


def _models_and_needs_of_preset(
    preset: str, overrides: Sequence[str], cache: Path
) -> tuple[list[Settings], list[Need]]:
    """The settings of a preset's or a file's models, and what training them needs.

    `pretrained` is also the name of the captioner that needs no run, so it stands for that one's needs too.
    """
    recipe = load_recipe(preset, overrides)
    with suppress(InputError):  # the run to be fine-tuned may be on another machine
        recipe = with_starts(recipe, cache)
    needs = distinct_needs(needs_of_recipe(recipe, cache))
    if preset == PRETRAINED:
        naming_weights = [override for override in overrides if _names_a_checkpoint(override)]
        needs += needs_of_captioning(None, untrained_settings(Choice(overrides=naming_weights)), cache)
    return list(recipe.values()), needs


def _names_a_checkpoint(override: str) -> bool:
    key, _ = split_override(override)
    return key.endswith(".checkpoint") or key.startswith("extract.weights.")


def _try_plugins(models: Sequence[Settings], cache: Path, fetched: Fetched) -> None:
    """Add a caveat to `fetched` for each part of a plug-in that declares no weights, and so may download its own.

    Extractors and back ends are built once, which is when they would do that. A captioner cannot be without its data.
    """
    undeclared: dict[str, None] = {}
    try:
        for settings in models:
            for stream in streams_of(settings):
                if plugin_of(stream.name) and not spec(stream.name).files:
                    from reelcap.pipeline.features.build import build_extractor

                    undeclared[stream.name] = None
                    build_extractor(stream.name, None, stream.settings)
            if plugin_of(settings.model) and not pretrained_weights(settings, cache):
                undeclared[settings.model] = None
                if settings.model in BACKENDS:
                    model_of(None, settings, cache).load()
    except InputError as error:
        fetched.failures.append(str(error))
    for name in undeclared:
        fetched.caveats.append(f"{name} declares no weights. Any that its plug-in downloads by itself are not there.")


def _are_here(needs: Sequence[Need]) -> bool:
    """Whether all these weights are on this machine. A copy that the settings name may be on another."""
    try:
        return all(need.weights.find() for need in needs)
    except InputError:
        return False
