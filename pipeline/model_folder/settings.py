"""The settings with which to use a model: a finished run's, here or on another machine."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from reelcap.data.errors import InputError
from reelcap.data.paths import listed
from reelcap.data.store.identity import Identity
from reelcap.extractors.hub.revisions import Revision
from reelcap.pipeline.model_folder.card import CONFIG, ModelCard, model_folder
from reelcap.pipeline.settings.keys import keys_with, known_keys
from reelcap.pipeline.settings.loading import Recipe, load_settings
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.settings.rules import Rule
from reelcap.pipeline.weights.revisions import with_revisions

PRETRAINED = "pretrained"


def run_settings(model: Path, overrides: str | Sequence[str] = ()) -> Settings:
    """The model's own, without what held only for its training data and its machine."""
    card = ModelCard.load(model)  # which names any plug-in that is needed to read the settings
    overrides = allowed_changes(overrides, "a trained model")
    path = model / CONFIG
    gone = [name for name, file in load_settings(path).extract.weights.items() if not Path(file).exists()]
    fresh = [f"{name}={key.default}" for name, key in keys_with(Rule.NOT_INHERITED).items()]
    settings = load_settings(path, [*fresh, *(f"extract.weights.{name}=" for name in gone), *overrides])
    return with_revisions(settings, card.revisions)


def run_recipe(folders: Mapping[str, Path], overrides: str | Sequence[str] = ()) -> Recipe:
    """`run_settings` for models that share one extraction, so each gets the revisions of all."""
    revisions = {name: one for folder in folders.values() for name, one in ModelCard.load(folder).revisions.items()}
    return {name: with_revisions(run_settings(folder, overrides), revisions) for name, folder in folders.items()}


def with_start_revisions(models: Mapping[str, Settings]) -> Recipe:
    """With the revisions of the models that they fine-tune. They share one extraction, so each gets those of all."""
    revisions: dict[str, Revision] = {}
    for settings in models.values():
        run = settings.train.start_from
        revisions |= ModelCard.load(model_folder(Path(run))).revisions if run else {}
    return {name: with_revisions(settings, revisions) for name, settings in models.items()}


def is_untrained(run: str | Path | None) -> bool:
    """Whether `run` asks for the pretrained captioner as it is. A path, or a folder of that name, is a run."""
    return run is None or (run == PRETRAINED and not Path(run).exists())


def allowed_changes(overrides: str | Sequence[str], subject: str, *also: str) -> list[str]:
    """`also` are the starts of other keys that may be changed."""
    free = keys_with(Rule.AFTER_TRAINING)
    fixed_tables = {name.partition(".")[0] for name in known_keys().keys() - free}
    starts = {
        name if (table := name.partition(".")[0]) in (name, *fixed_tables) else f"{table}.": None for name in free
    }
    if fixed := [override for override in listed(overrides) if not override.strip().startswith((*starts, *also))]:
        raise InputError(f"--set {fixed[0]}: {subject} allows changes only to {', '.join([*starts, *also])}.")
    return listed(overrides)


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


def require_like_start(settings: Settings) -> None:
    """What can be known before extraction of whether the run to be fine-tuned fits these settings."""
    if not (run := settings.train.start_from):
        return
    card = ModelCard.load(model_folder(Path(run)))
    if card.model != settings.model:
        raise unlike(run, "model")
    for key, value in asdict(settings.model_config).items():
        if key != "dropout" and value != getattr(card.config, key):
            raise unlike(run, f"{card.model}.{key}")


def unlike(run: str, difference: str) -> InputError:
    return InputError(
        f"{run}: its model differs from this run's in {difference}. To fine-tune it, start from its settings: "
        f"reelcap run {run}/config.toml --from {run} ..."
    )
