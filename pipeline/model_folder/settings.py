"""The settings with which to use a model: a finished run's, here or on another machine, or one that needs no run."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from data.errors import FROM_A_PLUGIN, InputError
from data.paths import listed
from data.store.identity import Identity
from extractors.hub.revisions import Revision
from models.registry import BACKENDS, CAPTIONERS
from pipeline.load_settings import PRESETS, Recipe, load_settings, split_override, values_of
from pipeline.model_folder.card import CONFIG, ModelCard, model_folder
from pipeline.plugins import plugins_of
from pipeline.settings.keys import build, keys_with, known_keys
from pipeline.settings.records import Settings
from pipeline.settings.rules import Rule
from pipeline.weights.revisions import with_revisions

PRETRAINED, PROMPTED_WORDS = "pretrained", 200
_UNTRAINED = PRESETS.with_name("untrained.toml")


def run_settings(model: Path, overrides: str | Sequence[str] = ()) -> Settings:
    """The model's own, without what held only for its training data and its machine."""
    card = ModelCard.load(model)  # which names any plug-in that is needed to read the settings
    overrides = _allowed(overrides, "a trained model")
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


def model_and_settings(
    run: str | Path | None, overrides: str | Sequence[str] = (), prompt: str | None = None, name: str | None = None
) -> tuple[Path | None, Settings]:
    """For captioning: a run's model folder, or None for the back end of that `name` or the pretrained captioner."""
    if name:
        if not is_untrained(run):
            raise InputError(f"{run}: has a model of its own. Give a run or --model, not both.")
        return None, backend_settings(name, overrides, prompt)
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
    overrides = _allowed(overrides, "the pretrained captioner", f"{model}.", "steps")
    if prompt is not None and (prompted := CAPTIONERS[model].prompted):
        changes = prompted(" ".join(prompt.split()))  # quoted below, so that its own quotation marks stay
        own = (f'{model}.{key}="{value}"' for key, value in changes.items())
        overrides = [*own, f"words.max_words={PROMPTED_WORDS}", *overrides]
    try:
        return load_settings(_UNTRAINED, overrides)
    except InputError as error:
        raise InputError(str(error).replace(str(_UNTRAINED), "The pretrained captioner")) from None


def backend_settings(name: str, overrides: str | Sequence[str], prompt: str | None) -> Settings:
    if name not in BACKENDS:
        known = f" There is {', '.join(BACKENDS)}." if BACKENDS else ""
        raise InputError(f"--model {name}: no such back end.{known}{FROM_A_PLUGIN}")
    given = dict(map(split_override, _allowed(overrides, name, f"{name}.")))
    if prompt is not None:
        if f"{name}.prompt" not in known_keys():
            raise InputError(f"{name} takes no prompt. Leave out --prompt.")
        given[f"{name}.prompt"] = prompt
    return replace(build(values_of(given, "--set", Path.cwd()) | {"model": name}, "--set"), plugins=plugins_of([name]))


def _allowed(overrides: str | Sequence[str], subject: str, *also: str) -> list[str]:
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
