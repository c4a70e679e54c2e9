"""Getting all the weights that a command needs before its long work, and one message for all that cannot be had."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

from reelcap.data.errors import InputError
from reelcap.pipeline.features.identity import checkpoint_of
from reelcap.pipeline.model_folder.card import ModelCard
from reelcap.pipeline.model_folder.stand_ins import Reload, stand_in
from reelcap.pipeline.settings.keys import has_rule
from reelcap.pipeline.settings.loading import ONLY, PRESETS, split_override
from reelcap.pipeline.settings.plugins import plugin_of
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.settings.rules import Rule
from reelcap.pipeline.storage.folders import WEIGHTS_FOLDER
from reelcap.pipeline.weights.download import DownloadError
from reelcap.pipeline.weights.locate import find_weights, weights_name
from reelcap.pipeline.weights.pretrained import obtain_pretrained, pretrained_of
from reelcap.pipeline.weights.word_vectors import SOURCES


@dataclass(frozen=True)
class Need:
    name: str
    model: str
    """The name, in its recipe or sweep, of a model that needs it."""
    obtain: Callable[[], object]


@dataclass(frozen=True)
class Request:
    """What the user asked for, from which the message builds its commands."""

    target: str
    """As `reelcap fetch` takes it: a preset, a settings file or a run."""
    overrides: Sequence[str] = ()
    reload: Reload | None = None
    """None for a trained model, which can read only the weights that it was trained with."""
    rows: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """A sweep's, each with its changes."""


def obtain_all(needs: Iterable[Need], models: Mapping[str, Settings], request: Request, cache: Path) -> None:
    """A download that fails does not stop the rest. Any other fault is raised as it is found."""
    failed: dict[str, tuple[Need, DownloadError]] = {}
    for need in needs:
        try:
            if weights_name(need.name) not in failed:
                need.obtain()
        except DownloadError as error:
            failed[weights_name(need.name)] = need, error
    if not failed:
        return
    commands = dict.fromkeys(_fetch_command(request, need, models) for need, _ in failed.values())
    is_new = not any(settings.train.start_from for settings in models.values())
    otherwise = request.reload and is_new and stand_in(models, failed.keys(), request.reload, cache)
    named = [f"--set {key}=PATH" for need, _ in failed.values() for key in _path_keys(need, models[need.model])]
    lines = [
        "Could not get these weights:",
        *(f"  {need.name} ({error.cause})" for need, error in failed.values()),
        *dict.fromkeys(error.remedy for _, error in failed.values() if error.remedy),
        f"Run {' and '.join(commands)} on a machine that can get them, and copy the weights folder of its cache to "
        f"{cache / WEIGHTS_FOLDER}. If that command fails too, it gives each file's address.",
        otherwise or f"Or name copies that you have: {' '.join(named)}",
    ]
    raise InputError("\n".join(lines))


def require_for_captioning(model: Path, settings: Settings, cache: Path) -> None:
    """For a saved model's folder."""

    def needs() -> Iterator[Need]:
        if wanted := pretrained_of(settings):
            yield Need(wanted.repo, ONLY, partial(obtain_pretrained, settings, cache))
        for stream in ModelCard.load(model).streams:
            if stream.weights and not stream.imported and not find_weights(stream.name, settings.extract, cache):
                yield Need(stream.name, ONLY, partial(checkpoint_of, stream, settings.extract, cache))

    obtain_all(needs(), {ONLY: settings}, Request(str(model)), cache)


def _path_keys(need: Need, settings: Settings) -> list[str]:
    """The settings with which the user names a copy."""
    wanted = pretrained_of(settings)
    vectors = [f"words.{key}" for key, value in asdict(settings.words).items() if value == need.name]
    return vectors or [f"extract.weights.{settings.model if wanted and wanted.repo == need.name else need.name}"]


def _fetch_command(request: Request, need: Need, models: Mapping[str, Settings]) -> str:
    """It has only the changes that name other weights, so that most rows of a sweep share one command."""
    if request.reload and (run := models[need.model].train.start_from) and need.name not in SOURCES:
        request = Request(run)  # which knows its revisions
    kept = filter(_names_weights, [*request.overrides, *request.rows.get(need.model, ())])
    plugins = dict.fromkeys(str(plugin.path) for settings in models.values() for plugin in settings.plugins)
    target = Path(request.target).stem if Path(request.target).parent == PRESETS else request.target
    options = [*(("--set", one) for one in kept), *(("--plugin", path) for path in plugins)]
    return f"`{shlex.join(['reelcap', 'fetch', target, *(word for option in options for word in option)])}`"


def _names_weights(override: str) -> bool:
    """Any setting of a plug-in's may."""
    key = re.sub(r"^models\.[^.]+\.", "", split_override(override)[0])
    return has_rule(key, Rule.NAMES_WEIGHTS) or bool(plugin_of(key.partition(".")[0]))
