"""From the options that name a model to its settings: a run's, a plug-in's, a vision-language model's or a server's."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from reelcap.data.errors import FROM_A_PLUGIN, InputError
from reelcap.data.paths import listed, local
from reelcap.models.registry import BACKENDS
from reelcap.pipeline.model_folder.card import model_folder
from reelcap.pipeline.model_folder.settings import allowed_changes, is_untrained, run_settings
from reelcap.pipeline.settings.keys import build, known_keys
from reelcap.pipeline.settings.loading import PRESETS, load_settings, split_override, values_of
from reelcap.pipeline.settings.plugins import plugins_of
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.settings.untrained import SERVER, UNTRAINED_TABLES, VLM
from reelcap.pipeline.weights.locate import own_folder

PROMPTED_TOKENS, MOST_FRAMES = 200, 64
NAMED_MODELS_FRAMES = 4
"""The default model gets fewer, since more would cost a CPU much and gain it little."""
_PRESETS_KEYS = ("checkpoint", "prompt", "one_sentence")
_UNTRAINED = PRESETS.with_name("untrained.toml")


@dataclass(frozen=True)
class Choice:
    """The options of the command, the flow or the Python call. With none, it is the pretrained captioner."""

    run: str | Path | None = None
    model: str | None = None
    server: str | None = None
    prompt: str | None = None
    frames: int | None = None
    overrides: str | Sequence[str] = ()


def model_and_settings(choice: Choice) -> tuple[Path | None, Settings]:
    """A run's model folder, or None for a model that was not trained here."""
    if choice.run is None or is_untrained(choice.run):
        is_plugin = choice.model in BACKENDS and not choice.server
        return None, _plugin_settings(str(choice.model), choice) if is_plugin else untrained_settings(choice)
    require_run_alone(choice)
    folder = model_folder(Path(choice.run).expanduser())
    return folder.absolute(), run_settings(folder, choice.overrides)


def require_run_alone(choice: Choice) -> None:
    if choice.model or choice.server:
        given = "--server" if choice.server else "--model"
        raise InputError(f"{choice.run}: has a model of its own. Give a run or {given}, not both.")
    if choice.prompt is not None:
        raise InputError(f"{choice.run}: writes as it was trained to. A prompt is for captioning without a run.")
    if choice.frames is not None:
        raise InputError(
            f"{choice.run}: sees the frames that it was trained on. --frames is for a model without a run."
        )


def untrained_settings(choice: Choice) -> Settings:
    """The `pretrained` preset names the default model, so its keys for the checkpoint and the prompt apply here too."""
    preset = _changed_preset(choice)
    asked = {key: preset.tables[preset.model][key] for key in _PRESETS_KEYS}
    checkpoint = asked.pop("checkpoint")
    if choice.server:
        from reelcap.pipeline.captioning.backends.server_client import checked_url

        name, asked = SERVER, asked | {"url": checked_url(choice.server), "name": choice.model or ""}
    else:
        checkpoint = choice.model or preset.extract.weights.get(preset.model) or checkpoint
        name, asked = VLM, asked | {"checkpoint": _hub_name_or_folder(checkpoint)}
        asked["main_clause"] = not choice.model and asked["prompt"] == load_settings(_UNTRAINED).model_config.prompt
    own = {key: value for key, value in map(split_override, listed(choice.overrides)) if key.startswith(f"{name}.")}
    table = asdict(UNTRAINED_TABLES[name]()) | asked
    table |= {key.partition(".")[2]: value for key, value in values_of(own, "--set", Path.cwd()).items()}
    return replace(preset, model=name, tables={name: table}, streams={})


def _changed_preset(choice: Choice) -> Settings:
    model, changes = (
        load_settings(_UNTRAINED).model,
        [f"steps={NAMED_MODELS_FRAMES}"] * bool(choice.model or choice.server),
    )
    own = [f"{VLM}.one_sentence", f"{VLM}.main_clause", *(f"{model}.{key}" for key in _PRESETS_KEYS)]
    limits = [f"{SERVER}.{key}" for key in ("one_sentence", "max_tokens", "requests", "timeout_seconds")]
    subject = "a model behind a server" if choice.server else "the pretrained captioner"
    overrides = allowed_changes(choice.overrides, subject, "steps", *(limits if choice.server else own))
    if choice.server and (unused := [one for one in overrides if one.strip().startswith(("words.", "search."))]):
        raise InputError(f"--set {unused[0]}: a server has its own search. For a longer reply, set server.max_tokens.")
    if choice.prompt is not None:  # quoted, so that its own quotation marks stay
        question = " ".join(choice.prompt.split())
        changes += [f'{model}.prompt="{question}"', f"{model}.one_sentence=false", f"words.max_words={PROMPTED_TOKENS}"]
    frames = [] if choice.frames is None else [f"steps={min(max(choice.frames, 1), MOST_FRAMES + 1)}"]
    try:
        preset = load_settings(_UNTRAINED, [*changes, *overrides, *frames])
    except InputError as error:
        message = str(error).replace(f"{_UNTRAINED}: {model}.prompt", "--prompt")
        raise InputError(message.replace(str(_UNTRAINED), "The pretrained captioner")) from None
    if not 1 <= (wanted := preset.steps if choice.frames is None else choice.frames) <= MOST_FRAMES:
        raise InputError(f"--frames must be from 1 to {MOST_FRAMES}, not {wanted}.")
    if preset.words.max_words == "auto":
        raise InputError("words.max_words=auto follows a model's training captions. Give a number here.")
    return preset


def _hub_name_or_folder(name: str) -> str:
    if folder := own_folder(local(str(name), "--model")):
        return str(folder.resolve())
    if "/" not in name:
        known = f" The plug-ins have {', '.join(BACKENDS)}." if BACKENDS else FROM_A_PLUGIN
        raise InputError(f"--model {name}: no such back end or folder, and a name on the hub is OWNER/NAME.{known}")
    return name


def _plugin_settings(name: str, choice: Choice) -> Settings:
    given = dict(map(split_override, allowed_changes(choice.overrides, name, f"{name}.")))
    if choice.frames is not None:
        raise InputError(f"{name} says itself how many frames it sees. Leave out --frames.")
    if choice.prompt is not None:
        if f"{name}.prompt" not in known_keys():
            raise InputError(f"{name} takes no prompt. Leave out --prompt.")
        given[f"{name}.prompt"] = choice.prompt
    return replace(build(values_of(given, "--set", Path.cwd()) | {"model": name}, "--set"), plugins=plugins_of([name]))
