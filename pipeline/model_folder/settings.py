"""The settings with which to use a model: a finished run's, here or on another machine."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from reelcap.data.errors import InputError
from reelcap.data.paths import listed
from reelcap.data.store.identity import Identity
from reelcap.extractors.hub.revisions import Revision
from reelcap.pipeline.model_folder.card import CONFIG, ModelCard, model_folder
from reelcap.pipeline.model_folder.fine_tuning import require_like_start
from reelcap.pipeline.settings.keys import keys_with, known_keys
from reelcap.pipeline.settings.loading import Recipe, load_settings
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.settings.rules import Rule
from reelcap.pipeline.weights.revisions import with_revisions

PRETRAINED = "pretrained"


def run_settings(model: Path, overrides: str | Sequence[str] = ()) -> Settings:
    """The settings of the model in a folder, without what held only for its training data and its machine."""
    card = ModelCard.load(model)  # which names any plug-in that is needed to read the settings
    overrides = allowed_changes(overrides, "a trained model")
    path = model / CONFIG
    back_to_defaults = [f"{name}={key.default}" for name, key in keys_with(Rule.NOT_INHERITED).items()]
    own_weights = load_settings(path).extract.weights
    not_here = [f"extract.weights.{name}=" for name, file in own_weights.items() if not Path(file).exists()]
    settings = load_settings(path, [*back_to_defaults, *not_here, *overrides])
    return with_revisions(settings, card.revisions)


def run_recipe(folders: Mapping[str, Path], overrides: str | Sequence[str] = ()) -> Recipe:
    """The settings of the models in these folders, by name. They share one extraction, so each gets all revisions."""
    revisions = _revisions_in(folders.values())
    return {name: with_revisions(run_settings(folder, overrides), revisions) for name, folder in folders.items()}


def with_start_revisions(models: Mapping[str, Settings]) -> Recipe:
    """The models' settings, asking for the revisions of weights that the runs which they fine-tune have recorded.

    They share one extraction, so each gets the revisions of all. Settings that do not fit their run are refused.
    """
    for settings in models.values():
        require_like_start(settings)
    runs = [settings.train.start_from for settings in models.values() if settings.train.start_from]
    revisions = _revisions_in(model_folder(Path(run)) for run in runs)
    return {name: with_revisions(settings, revisions) for name, settings in models.items()}


def _revisions_in(folders: Iterable[Path]) -> dict[str, Revision]:
    """The revisions that the cards of the models in these folders record, by the name of their weights."""
    revisions: dict[str, Revision] = {}
    for folder in folders:
        revisions |= ModelCard.load(folder).revisions
    return revisions


def is_untrained(run: str | Path | None) -> bool:
    """Whether `run` asks for the pretrained captioner as it is. A path, or a folder of that name, is a run."""
    return run is None or (run == PRETRAINED and not Path(run).exists())


def allowed_changes(overrides: str | Sequence[str], subject: str, *also: str) -> list[str]:
    """The overrides as a list, refused if any changes what training has fixed.

    `subject` is what the refusal calls the model, and `also` are the starts of other keys that may be changed.
    """
    allowed = (*_free_after_training(), *also)
    for override in listed(overrides):
        if not override.strip().startswith(allowed):
            raise InputError(f"--set {override}: {subject} allows changes only to {', '.join(allowed)}.")
    return listed(overrides)


def _free_after_training() -> list[str]:
    """The keys that may be changed for a trained model. A table that is free as a whole is given as `TABLE.`."""
    free = keys_with(Rule.AFTER_TRAINING)
    partly_fixed_tables = {key.partition(".")[0] for key in known_keys().keys() - free}
    starts = []
    for key in free:
        table, dot, _ = key.partition(".")
        starts.append(f"{table}." if dot and table not in partly_fixed_tables else key)
    return list(dict.fromkeys(starts))


def require_same_features(model: Path, identities: Sequence[Identity]) -> None:
    """Refuse other features than the model was trained on. They would fit its shapes, and give nonsense.

    `identities` may leave out some of its streams.
    """
    trained_streams = {stream.name: stream for stream in ModelCard.load(model).streams}
    for here in identities:
        trained_on = trained_streams[here.name]
        if not here.can_replace(trained_on):
            advice = f"Name the weights that were used, with --set extract.weights.{here.name}=FILE."
            if here.weights == trained_on.weights:
                advice = "Its code has changed since. Use the libraries and plug-ins that made them, or train again."
            raise InputError(
                f"{model}: was trained on other features of {here.name} ({trained_on.key}, not {here.key}). {advice}"
            )
