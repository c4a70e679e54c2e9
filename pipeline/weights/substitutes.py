"""The overrides with which a new model can be trained without weights that cannot be had."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from reelcap.data.errors import InputError
from reelcap.extractors.registry import HUB_PREFIX, spec
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.weights.locate import find_weights, weights_name

Reload = Callable[[Sequence[str]], Mapping[str, Settings]]
"""Gives a run's models as they would be with more overrides."""

_SMALL_IMAGE_NETWORK = "resnet18.a1_in1k"
_WEIGHTLESS_EXTRACTORS = {"motion": "frame-difference", "sound": "log-mel"}
_VECTOR_SETTINGS = ("vectors", "category_vectors")


def substitutes(models: Collection[Settings], missing: Collection[str], reload: Reload, cache: Path) -> list[str]:
    """Overrides that load, and with which the models need none of the `missing` weights; none if there are none."""
    without_vectors = _vector_overrides(models, missing)
    # The rows of a sweep may differ only in a stream, which must then stay even if another is the same.
    for repeat_streams in (False, True):
        with suppress(InputError):
            overrides = _stream_overrides(models, missing, repeat_streams, cache) + without_vectors
            changed = reload(overrides).values()
            has_streams_left = any(_lacking_streams(settings, missing) for settings in changed)
            if not has_streams_left and not _vector_overrides(changed, missing):
                return overrides
    return []


def _stream_overrides(models: Collection[Settings], missing: Collection[str], repeat: bool, cache: Path) -> list[str]:
    """Overrides that replace the streams whose weights are missing, where something can take their place.

    A stream whose substitute the model already has is dropped instead, unless told to `repeat` it.
    """
    new_streams: dict[str, str] = {}
    for settings in models:
        for role, name in _lacking_streams(settings, missing).items():
            if role in new_streams or not (substitute := _substitute(name, role, settings, cache)):
                continue
            is_repeated = substitute in (settings.streams | new_streams).values()
            new_streams[role] = "" if is_repeated and not repeat else substitute
    return [f"streams.{role}={name}" for role, name in sorted(new_streams.items())]


def _lacking_streams(settings: Settings, missing: Collection[str]) -> dict[str, str]:
    """The model's extractors whose weights are missing, by their roles."""
    return {role: name for role, name in settings.streams.items() if name and weights_name(name) in missing}


def _substitute(name: str, role: str, settings: Settings, cache: Path) -> str:
    """An extractor of the same kind as `name` that needs no download; empty if there is none.

    No weightless extractor sees enough to stand in for an image network. An `hf:` name does not tell its kind, so the
    stream's `role` is taken for it.
    """
    kind = role if name.startswith(HUB_PREFIX) and role in _WEIGHTLESS_EXTRACTORS else spec(name).kind
    if kind != "image":
        return _WEIGHTLESS_EXTRACTORS[kind]
    return _SMALL_IMAGE_NETWORK if find_weights(_SMALL_IMAGE_NETWORK, settings.extract, cache) else ""


def _vector_overrides(models: Collection[Settings], missing: Collection[str]) -> list[str]:
    """Overrides that leave out the word vectors that are missing."""
    lacking = [key for key in _VECTOR_SETTINGS if any(getattr(model.words, key) in missing for model in models)]
    return [f"words.{key}=" for key in lacking]
