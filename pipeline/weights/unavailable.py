"""The one message about all the weights that a command could not download, with the ways to go on."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reelcap.pipeline.settings.keys import has_rule
from reelcap.pipeline.settings.loading import PRESETS, Recipe, split_override
from reelcap.pipeline.settings.plugins import plugin_of
from reelcap.pipeline.settings.rules import Rule
from reelcap.pipeline.storage.folders import WEIGHTS_FOLDER
from reelcap.pipeline.weights.errors import DownloadError
from reelcap.pipeline.weights.locate import weights_name
from reelcap.pipeline.weights.pretrained import pretrained_weights
from reelcap.pipeline.weights.record import Weights
from reelcap.pipeline.weights.substitutes import Reload, substitutes
from reelcap.pipeline.weights.word_vectors import SOURCES


@dataclass(frozen=True)
class Invocation:
    """How the user called the command, from which the message builds the commands that it suggests."""

    target: str
    """A preset, a settings file or a run, as `reelcap fetch` takes it."""
    overrides: Sequence[str] = ()
    reload: Reload | None = None
    """Loads the models again with more overrides. A trained model has none, since it can read only its own weights."""
    rows: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The overrides of each row of a sweep."""


@dataclass(frozen=True)
class FailedDownload:
    weights: Weights
    model: str
    """The name, in its recipe or sweep, of a model that needs them."""
    error: DownloadError


def unavailable_message(failures: Sequence[FailedDownload], models: Recipe, invocation: Invocation, cache: Path) -> str:
    """What could not be downloaded and why, the `reelcap fetch` commands that get it, and what else the user can do."""
    causes = {failure.weights.name: failure.error.cause for failure in failures}
    remedies = dict.fromkeys(failure.error.remedy for failure in failures if failure.error.remedy)
    commands = dict.fromkeys(_fetch_command(failure, models, invocation) for failure in failures)
    if overrides := _overrides_to_do_without(failures, models, invocation, cache):
        alternative = f"Or do without them, at a cost in quality: {' '.join(f'--set {one}' for one in overrides)}"
    else:
        naming = dict.fromkeys(f"--set {failure.weights.setting}=PATH" for failure in failures)
        alternative = f"Or name copies that you have: {' '.join(naming)}"
    lines = [
        "Could not get these weights:",
        *(f"  {name} ({cause})" for name, cause in causes.items()),
        *remedies,
        f"Run {' and '.join(commands)} on a machine that can get them, and copy the weights folder of its cache to "
        f"{cache / WEIGHTS_FOLDER}. If that command fails too, it gives each file's address.",
        alternative,
    ]
    return "\n".join(lines)


def _overrides_to_do_without(
    failures: Sequence[FailedDownload], models: Recipe, invocation: Invocation, cache: Path
) -> list[str]:
    """Overrides that avoid all the failed downloads; none for a model that is trained, fine-tuned or built on them."""
    if not invocation.reload:
        return []
    missing = {weights_name(failure.weights.name) for failure in failures}
    for settings in models.values():
        pretrained = pretrained_weights(settings, cache)
        if settings.train.start_from or (pretrained and pretrained.name in missing):
            return []
    return substitutes(models.values(), missing, invocation.reload, cache)


def _fetch_command(failure: FailedDownload, models: Recipe, invocation: Invocation) -> str:
    """The `reelcap fetch` command, in backticks, that gets what could not be downloaded.

    It has only the overrides that name other weights, so that most rows of a sweep share one command.
    """
    fine_tuned_run = models[failure.model].train.start_from if invocation.reload else ""
    if fine_tuned_run and failure.weights.name not in SOURCES:
        invocation = Invocation(fine_tuned_run)  # which knows its revisions
    target = Path(invocation.target)
    words = ["reelcap", "fetch", target.stem if target.parent == PRESETS else invocation.target]
    for override in (*invocation.overrides, *invocation.rows.get(failure.model, ())):
        if _names_weights(override):
            words += ["--set", override]
    for path in dict.fromkeys(str(plugin.path) for settings in models.values() for plugin in settings.plugins):
        words += ["--plugin", path]
    return f"`{shlex.join(words)}`"


def _names_weights(override: str) -> bool:
    """Whether KEY=VALUE can change what must be downloaded. Any setting of a plug-in's may."""
    key = re.sub(r"^models\.[^.]+\.", "", split_override(override)[0])
    return has_rule(key, Rule.NAMES_WEIGHTS) or bool(plugin_of(key.partition(".")[0]))
