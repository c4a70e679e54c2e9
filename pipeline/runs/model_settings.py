"""The settings with which to use a finished run's model, here or on another machine."""

from collections.abc import Sequence
from pathlib import Path

from data.errors import InputError
from pipeline.captioning.card import ModelCard
from pipeline.features.identity import Stream, identify
from pipeline.load_settings import load_settings
from pipeline.settings.records import Settings

_CHANGEABLE = ("search.", "extract.", "machine.", "words.max_words", "limit")


def run_settings(model: Path, overrides: Sequence[str] = ()) -> Settings:
    """The model's own, without what held only for its training data and its machine."""
    if fixed := [override for override in overrides if not override.strip().startswith(_CHANGEABLE)]:
        raise InputError(f"--set {fixed[0]}: a trained model allows changes only to {', '.join(_CHANGEABLE)}.")
    path = model / "config.toml"
    gone = [name for name, file in load_settings(path).extract.weights.items() if not Path(file).exists()]
    fresh = ["limit=0", "extract.device=auto", "machine.device=auto", "machine.ray_address=", "machine.jobs=0"]
    return load_settings(path, [*fresh, *(f"extract.weights.{name}=" for name in gone), *overrides])


def require_same_features(model: Path, settings: Settings, cache: Path) -> None:
    """Features from other weights would fit the model's shapes and give nonsense. Imports are taken on trust."""
    for trained_on in ModelCard.load(model).streams:
        here = identify(Stream(trained_on.name, trained_on.steps), settings.extract, cache)
        if here != trained_on and not (here.imported and trained_on.imported):
            raise InputError(
                f"{model}: was trained on other features of {here.name} ({trained_on.key}, not {here.key}). "
                f"Name the weights that were used, with --set extract.weights.{here.name}=FILE."
            )
