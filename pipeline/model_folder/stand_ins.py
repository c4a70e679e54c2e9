"""The overrides with which a run can do without weights that cannot be had."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from reelcap.data.errors import InputError
from reelcap.extractors.registry import spec
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.weights.locate import find_weights, weights_name
from reelcap.pipeline.weights.pretrained import pretrained_of

Reload = Callable[[Sequence[str]], Mapping[str, Settings]]
"""Gives a run's models as they would be with more overrides."""

_SMALL_IMAGE_MODEL = "resnet18.a1_in1k"
_WEIGHTLESS = {"image": "frame-difference", "motion": "frame-difference", "sound": "log-mel"}


def stand_in(models: Mapping[str, Settings], missing: Collection[str], reload: Reload, cache: Path) -> str:
    """A sentence, or nothing if no overrides are found that load and leave out all that is `missing`."""
    if any(wanted.repo in missing for settings in models.values() if (wanted := pretrained_of(settings))):
        return "Or train a small captioner that needs no download: the preset laptop-sbat with --set streams.image="
    # The rows of a sweep may differ only in a stream, which must then stay even if another is the same.
    for repeat_streams in (False, True):
        with suppress(InputError):
            overrides = _streams(models.values(), missing, repeat_streams, cache) + _vectors(models.values(), missing)
            changed = reload(overrides).values()
            if not _streams(changed, missing, True, cache) and not _vectors(changed, missing):
                return f"Or do without them, at a cost in quality: {' '.join(f'--set {one}' for one in overrides)}"
    return ""


def _streams(models: Iterable[Settings], missing: Collection[str], repeat: bool, cache: Path) -> list[str]:
    roles: dict[str, str] = {}
    for settings in models:
        streams = {role: name for role, name in settings.streams.items() if name}
        lacking = [role for role, name in streams.items() if weights_name(name) in missing and role not in roles]
        for role in sorted(lacking, key=lambda role: spec(streams[role]).kind == "image"):
            other = _replacement(streams[role], settings, cache)
            roles[role] = other if repeat or other not in (streams | roles).values() else ""
    return [f"streams.{role}={name}" for role, name in sorted(roles.items())]


def _replacement(name: str, settings: Settings, cache: Path) -> str:
    if spec(name).kind == "image" and find_weights(_SMALL_IMAGE_MODEL, settings.extract, cache):
        return _SMALL_IMAGE_MODEL
    return _WEIGHTLESS[spec(name).kind]


def _vectors(models: Collection[Settings], missing: Collection[str]) -> list[str]:
    keys = ("vectors", "category_vectors")
    return [f"words.{key}=" for key in keys if any(getattr(settings.words, key) in missing for settings in models)]
