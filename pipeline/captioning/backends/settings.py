"""From the options that name a model to its settings: a run's, a plug-in's, a vision-language model's or a server's."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from reelcap.data.errors import FROM_A_PLUGIN, InputError
from reelcap.data.paths import listed, local
from reelcap.pipeline.captioning.backends.server_fields import EXTRA, extra_fields
from reelcap.pipeline.model_folder.card import model_folder
from reelcap.pipeline.model_folder.settings import allowed_changes, is_untrained, run_settings
from reelcap.pipeline.settings.backends import BACKENDS, CHAT_PROMPT, SERVER, VLM, ServerSettings, VlmSettings
from reelcap.pipeline.settings.keys import build, known_keys
from reelcap.pipeline.settings.loading import ONLY, PRESETS, load_recipe, load_settings, split_override, values_of
from reelcap.pipeline.settings.plugins import plugin_of, plugins_of
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.weights.locate import own_folder

PROMPTED_TOKENS = 200
"""The longest answer to a user's own prompt."""
MOST_FRAMES = 64
NAMED_MODELS_FRAMES = 4
"""How many frames a model that the user names is shown. More than its two would gain the default model little."""
_DEFAULTS_FILE = PRESETS.with_name("untrained.toml")
"""The default model, its prompt and its search. It builds on the preset `pretrained`, whose keys so apply here too."""


@dataclass(frozen=True)
class Choice:
    """The options that choose a model, in the command, the flow or the Python call. With none, it is the default."""

    run: str | Path | None = None
    model: str | None = None
    server: str | None = None
    prompt: str | None = None
    frames: int | None = None
    overrides: str | Sequence[str] = ()


def model_and_settings(choice: Choice) -> tuple[Path | None, Settings]:
    """The chosen model's folder, which is None unless it was trained in a run, and the settings to caption with."""
    if choice.run is not None and not is_untrained(choice.run):
        require_run_alone(choice)
        folder = model_folder(Path(choice.run).expanduser())
        return folder.absolute(), run_settings(folder, choice.overrides)
    if choice.model in _plugin_backends() and not choice.server:
        return None, _plugin_settings(str(choice.model), choice)
    return None, untrained_settings(choice)


def require_run_alone(choice: Choice) -> None:
    """Refuse, beside a run, the options that are only for a model without one."""
    if choice.model or choice.server:
        option = "--server" if choice.server else "--model"
        raise InputError(f"{choice.run}: has a model of its own. Give a run or {option}, not both.")
    if choice.prompt is not None:
        raise InputError(f"{choice.run}: writes as it was trained to. A prompt is for captioning without a run.")
    if choice.frames is not None:
        raise InputError(
            f"{choice.run}: sees the frames that it was trained on. --frames is for a model without a run."
        )


def untrained_settings(choice: Choice) -> Settings:
    """The settings of the built-in back end that the options choose: a server's with `--server`, else transformers'."""
    defaults = load_settings(_DEFAULTS_FILE)
    changed = _changed_defaults(defaults, choice)
    if choice.server:
        name = SERVER.name
        table = asdict(_server_record(choice.server, choice, changed))
    else:
        name = VLM.name
        table = asdict(_vlm_record(choice, changed, defaults.model_config.prompt))
    overrides = dict(split_override(override) for override in listed(choice.overrides) if not _is_extra_field(override))
    own_overrides = {key: value for key, value in overrides.items() if key.startswith(f"{name}.")}
    for key, value in values_of(own_overrides, "--set", Path.cwd()).items():
        table[key.removeprefix(f"{name}.")] = value
    return replace(changed, model=name, tables={name: table}, streams={})


def _server_record(url: str, choice: Choice, settings: Settings) -> ServerSettings:
    """The server's own settings, with the prompt that stands in the default model's `settings`."""
    from reelcap.pipeline.captioning.backends.server_client import checked_url

    asked = settings.model_config
    return ServerSettings(
        url=checked_url(url),
        name=choice.model or "",
        prompt=asked.prompt,
        one_sentence=asked.one_sentence,
        extra=extra_fields(list(filter(_is_extra_field, listed(choice.overrides)))),
    )


def _is_extra_field(override: str) -> bool:
    key, _ = split_override(override)
    return key == EXTRA or key.startswith(f"{EXTRA}.")


def _vlm_record(choice: Choice, settings: Settings, default_prompt: str) -> VlmSettings:
    """A vision-language model's own settings. What `choice` leaves open comes from the default model's `settings`."""
    asked = settings.model_config
    checkpoint = choice.model or settings.extract.weights.get(settings.model) or asked.checkpoint
    return VlmSettings(
        checkpoint=_hub_name_or_folder(checkpoint),
        prompt=asked.prompt,
        one_sentence=asked.one_sentence,
        main_clause=not choice.model and asked.prompt == default_prompt,
    )


def _changed_defaults(defaults: Settings, choice: Choice) -> Settings:
    """The default model's settings with the user's `--prompt`, `--set` and `--frames`, of which the later wins."""
    changes = []
    if choice.model or choice.server:
        changes += [f"steps={NAMED_MODELS_FRAMES}", f"{defaults.model}.prompt={CHAT_PROMPT}"]
    if choice.prompt is not None:
        changes += _prompt_changes(choice.prompt, defaults)
    allowed = _allowed_overrides(choice, defaults.model)
    changes += [override for override in allowed if not _is_extra_field(override)]
    if choice.frames is not None:
        _require_frames_in_range(choice.frames)
        changes.append(f"steps={choice.frames}")
    settings = load_recipe(_DEFAULTS_FILE, changes, called="The pretrained captioner")[ONLY]
    _require_frames_in_range(settings.steps)
    if settings.words.max_words == "auto":
        raise InputError("words.max_words=auto follows a model's training captions. Give a number here.")
    return settings


def _allowed_overrides(choice: Choice, default_table: str) -> list[str]:
    """The user's overrides, refused if the chosen back end would ignore one. `default_table` is the default model's."""
    if not choice.server:
        own_keys = [f"{VLM.name}.{key}" for key in ("one_sentence", "main_clause")]
        own_keys += [f"{default_table}.{key}" for key in ("checkpoint", "prompt", "one_sentence")]
        return allowed_changes(choice.overrides, "the pretrained captioner", "steps", *own_keys)
    own_keys = [
        f"{SERVER.name}.{key}" for key in ("one_sentence", "max_tokens", "extra", "requests", "timeout_seconds")
    ]
    overrides = allowed_changes(choice.overrides, "a model behind a server", "steps", *own_keys)
    for override in overrides:
        if override.strip().startswith(("words.", "search.")):
            raise InputError(
                f"--set {override}: a server has its own search. For a longer reply, set server.max_tokens."
            )
    return overrides


def _prompt_changes(prompt: str, defaults: Settings) -> list[str]:
    """The overrides for which `--prompt` stands: the question, and a whole answer in place of one sentence."""
    question = " ".join(prompt.split())
    try:
        replace(defaults.model_config, prompt=question)
    except ValueError as fault:  # a record's refusal begins with the field's name, which is the option's too
        raise InputError(f"--{fault}.") from None
    return [
        f'{defaults.model}.prompt="{question}"',  # quoted, so that its own quotation marks stay
        f"{defaults.model}.one_sentence=false",
        f"words.max_words={PROMPTED_TOKENS}",
    ]


def _require_frames_in_range(frames: int) -> None:
    if not 1 <= frames <= MOST_FRAMES:
        raise InputError(f"--frames must be from 1 to {MOST_FRAMES}, not {frames}.")


def _hub_name_or_folder(name: str) -> str:
    """The value of `--model` as an absolute path if it is a folder, and else as it is if it can be a hub's name."""
    if folder := own_folder(local(str(name), "--model")):
        return str(folder.resolve())
    if "/" not in name:
        from_plugins = _plugin_backends()
        advice = f" The plug-ins have {', '.join(from_plugins)}." if from_plugins else FROM_A_PLUGIN
        raise InputError(f"--model {name}: no such back end or folder, and a name on the hub is OWNER/NAME.{advice}")
    return name


def _plugin_backends() -> list[str]:
    """The names of the back ends that the loaded plug-ins define."""
    return [name for name in BACKENDS if plugin_of(name)]


def _plugin_settings(name: str, choice: Choice) -> Settings:
    """The settings of a plug-in's back end, with the user's `--set` and `--prompt`."""
    overrides = dict(map(split_override, allowed_changes(choice.overrides, name, f"{name}.")))
    if choice.frames is not None:
        raise InputError(f"{name} says itself how many frames it sees. Leave out --frames.")
    if choice.prompt is not None:
        if f"{name}.prompt" not in known_keys():
            raise InputError(f"{name} takes no prompt. Leave out --prompt.")
        overrides[f"{name}.prompt"] = choice.prompt
    settings = build(values_of(overrides, "--set", Path.cwd()) | {"model": name}, "--set")
    return replace(settings, plugins=plugins_of([name]))
