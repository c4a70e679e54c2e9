"""The settings with which to use a finished run's model, here or on another machine."""

from collections.abc import Sequence
from pathlib import Path

from data.arguments import listed
from data.errors import InputError
from data.store.identity import Identity
from pipeline.captioning.card import CONFIG, ModelCard
from pipeline.load_settings import load_settings
from pipeline.settings.records import Settings

_CHANGEABLE = ("search.", "extract.", "machine.", "words.max_words", "limit")


def run_settings(model: Path, overrides: str | Sequence[str] = ()) -> Settings:
    """The model's own, without what held only for its training data and its machine."""
    ModelCard.load(model)  # which names any plug-in that is needed to read the settings
    overrides = listed(overrides)
    if fixed := [override for override in overrides if not override.strip().startswith(_CHANGEABLE)]:
        raise InputError(f"--set {fixed[0]}: a trained model allows changes only to {', '.join(_CHANGEABLE)}.")
    path = model / CONFIG
    gone = [name for name, file in load_settings(path).extract.weights.items() if not Path(file).exists()]
    fresh = ["limit=0", "extract.device=auto", "machine.device=auto", "machine.ray_address=", "machine.jobs=0"]
    return load_settings(path, [*fresh, *(f"extract.weights.{name}=" for name in gone), *overrides])


def require_same_features(model: Path, identities: Sequence[Identity]) -> None:
    """Features from other weights would fit the model's shapes and give nonsense."""
    for trained_on, here in zip(ModelCard.load(model).streams, identities, strict=True):
        if not here.can_replace(trained_on):
            advice = f"Name the weights that were used, with --set extract.weights.{here.name}=FILE."
            if here.weights == trained_on.weights:
                advice = "Its code has changed since. Use the libraries and plug-ins that made them, or train again."
            raise InputError(
                f"{model}: was trained on other features of {here.name} ({trained_on.key}, not {here.key}). {advice}"
            )
