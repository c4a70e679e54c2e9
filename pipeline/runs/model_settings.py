"""The settings with which to use a finished run's model, here or on another machine, or the pretrained one."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from data.arguments import listed
from data.errors import InputError
from data.settings import DataSettings
from data.store.identity import Identity
from extractors.hub.revisions import Revision
from pipeline.captioning.card import CONFIG, ModelCard, model_folder
from pipeline.load_settings import PRESETS, Recipe, load_settings
from pipeline.settings.records import Settings
from pipeline.weights.revisions import with_revisions

PRETRAINED, PROMPTED_WORDS = "pretrained", 200
_UNTRAINED = PRESETS.with_name("untrained.toml")
_CHANGEABLE = ("search.", "extract.", "machine.", "scenes.", "data.", "words.max_words", "limit")


def run_settings(model: Path, overrides: str | Sequence[str] = ()) -> Settings:
    """The model's own, without what held only for its training data and its machine."""
    card = ModelCard.load(model)  # which names any plug-in that is needed to read the settings
    overrides = _allowed(overrides, _CHANGEABLE, "a trained model")
    path = model / CONFIG
    gone = [name for name, file in load_settings(path).extract.weights.items() if not Path(file).exists()]
    fresh = ["limit=0", "extract.device=auto", "machine.device=auto", "machine.ray_address=", "machine.jobs=0"]
    fresh += [f"data.{key}={value}" for key, value in asdict(DataSettings()).items()]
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


def model_and_settings(
    run: str | Path | None, overrides: str | Sequence[str] = (), prompt: str | None = None
) -> tuple[Path | None, Settings]:
    """For captioning: a run's model folder, or None for the pretrained captioner."""
    if run is None or is_untrained(run):
        return None, untrained_settings(overrides, prompt)
    folder = model_folder(Path(run).expanduser())
    if prompt is not None:
        raise InputError(f"{run}: writes as it was trained to. A prompt is for captioning without a run.")
    return folder.absolute(), run_settings(folder, overrides)


def is_untrained(run: str | Path | None) -> bool:
    """Whether `run` asks for the pretrained captioner as it is. A path, or a folder of that name, is a run."""
    return run is None or (run == PRETRAINED and not Path(run).exists())


def untrained_settings(overrides: str | Sequence[str] = (), prompt: str | None = None) -> Settings:
    """With a prompt of the user's, the answer may be long."""
    model = load_settings(_UNTRAINED).model
    overrides = _allowed(overrides, (*_CHANGEABLE, f"{model}.", "steps"), "the pretrained captioner")
    if prompt is not None:  # quoted, so that its own quotation marks stay
        overrides = [f"{model}.one_sentence=false", f"words.max_words={PROMPTED_WORDS}", *overrides]
        overrides.append(f'{model}.prompt="{" ".join(prompt.split())}"')
    try:
        return load_settings(_UNTRAINED, overrides)
    except InputError as error:
        raise InputError(str(error).replace(str(_UNTRAINED), "The pretrained captioner")) from None


def _allowed(overrides: str | Sequence[str], keys: tuple[str, ...], subject: str) -> list[str]:
    if fixed := [override for override in listed(overrides) if not override.strip().startswith(keys)]:
        raise InputError(f"--set {fixed[0]}: {subject} allows changes only to {', '.join(keys)}.")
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
