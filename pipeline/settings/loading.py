"""Presets and settings files, with overrides, to settings; and back to TOML."""

import difflib
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w

from reelcap.data.addresses import is_address, location
from reelcap.data.errors import InputError
from reelcap.data.mirrors import with_addresses
from reelcap.data.paths import listed, local
from reelcap.extractors.registry import spec
from reelcap.pipeline.settings.keys import build, checked, flatten, has_rule, keys_with, known_keys
from reelcap.pipeline.settings.local_paths import paths_of, replaced
from reelcap.pipeline.settings.names import PRESETS, names_in
from reelcap.pipeline.settings.plugins import plugin_of, plugins_of
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.settings.rules import Rule

VERSION = 2
"""Version 2 changed two defaults. A file that says `version = 1` keeps these; one with none follows the latest."""
_VERSION_1_DEFAULTS = {name: key.version_1 for name, key in known_keys().items() if key.version_1 is not None}
ONLY = ""
"""The name of a recipe's model when it has just one."""

Recipe = dict[str, Settings]
"""The models of a run, by the name of each one's folder."""
Values = dict[str, Any]
"""Settings by their dotted keys, or nested tables of them."""


def load_recipe(preset: str | Path, overrides: str | Sequence[str] = (), called: str = "") -> Recipe:
    """The settings of each model of a preset or file.

    `overrides` are KEY=VALUE. They reach every model, or one if the key starts with `models.NAME.`.
    `called` is what messages call a file whose path would mean nothing to the user.
    """
    where = called or str(preset)
    models = _read(locate(preset, PRESETS, "preset"), ())
    for override in listed(overrides):
        _apply_override(override, models, where)
    recipe = {}
    for name, values in models.items():
        settings = build(values, where)
        recipe[name] = replace(settings, plugins=plugins_of([settings.model, *settings.extractors]))
    if not all(settings.extractors for settings in recipe.values()):
        raise InputError(f'{where}: no streams. Name one, as in streams.image = "resnet18.a1_in1k", or a base preset.')
    for name, settings in recipe.items():
        _require_local_weights(models[name], settings, where)
    require_shared(recipe, where)
    return recipe


def _apply_override(override: str, models: dict[str, Values], where: str) -> None:
    """Set one KEY=VALUE in every model's values, or in those of the model that the key names."""
    key, value = split_override(override)
    targets = list(models)
    if match := re.fullmatch(r"models\.([^.]+)\.(.+)", key):
        name, key = match.groups()
        if name not in models:
            raise InputError(f"--set {override}: {where} has no model called {name!r}.")
        targets = [name]
    for name in targets:
        models[name] |= values_of({key: value}, "--set", Path.cwd())


def split_override(override: str) -> tuple[str, str]:
    """The key and the value of KEY=VALUE, without their quotation marks."""
    key, equals, value = override.partition("=")
    if not equals:
        raise InputError(f"--set {override}: write KEY=VALUE, such as train.epochs=10.")
    return key.strip().replace('"', ""), re.sub(r"""^(["'])(.*)\1$""", r"\2", value.strip())


def require_shared(models: Recipe, where: str) -> None:
    """Refuse models that differ in the dataset, the extraction or the machine, which all that run together share."""
    first_values: dict[str, tuple[str, object]] = {}
    for name, settings in models.items():
        shared = {key: value for key, value in flatten(settings.as_tables()) if has_rule(key, Rule.SHARED)}
        for extractor in settings.extractors:
            shared[f"extract.weights.{extractor}"] = settings.extract.weights.get(extractor, "")
        for key, value in shared.items():
            first_name, first_value = first_values.setdefault(key, (name, value))
            if value != first_value:
                raise InputError(
                    f"{where}: {first_name!r} and {name!r} differ in {key}, which all that run together share. "
                    "Give it one value, or run them apart."
                )


def load_settings(preset: str | Path, overrides: str | Sequence[str] = (), called: str = "") -> Settings:
    """The settings of a preset or file that has one model. `called` is what messages call them, if not `preset`."""
    recipe = load_recipe(preset, overrides, called)
    if ONLY not in recipe:
        raise InputError(f"{preset} has several models ({', '.join(recipe)}), and one is needed here.")
    return recipe[ONLY]


def to_toml(recipe: Recipe, change: Callable[[Values], Values] = dict) -> str:
    """The recipe as the text of a settings file. `change` is applied to each model's tables first."""
    tables = {name: change(settings.as_tables()) for name, settings in recipe.items()}
    content = tables.get(ONLY, {"models": tables})
    return with_addresses(tomli_w.dumps({"version": VERSION, **content}))


def locate(name: str | Path, built_in: Path, noun: str, beside: Path = Path()) -> Path:
    """The TOML file of that name in the folder `built_in`, or else the user's file, relative to `beside`.

    `noun` says in messages what kind of file it is.
    """
    local(name, noun)
    names = names_in(built_in)
    if str(name) in names:
        return built_in / f"{name}.toml"
    path = beside / Path(name).expanduser()
    if path.is_file():
        return path.absolute()
    nearest = difflib.get_close_matches(str(name), names, n=1)
    suggestion = f" Did you mean {nearest[0]}?" if nearest else ""
    raise InputError(f"{name}: no such {noun} or file.{suggestion} The {noun}s are {', '.join(names)}.")


def read_toml(path: Path, newest: int) -> tuple[dict[str, Any], int]:
    """The file's table, and the version of its format. A file that gives none is of the `newest`."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path}: not TOML in UTF-8 ({error}).") from None
    version = table.pop("version", newest)
    if version not in range(1, newest + 1):
        raise InputError(f"{path}: is of version {version!r}, and this Reelcap reads up to {newest}. Upgrade it.")
    return table, version


def _read(path: Path, children: tuple[Path, ...]) -> dict[str, Values]:
    """The checked values of each model in a settings file, over those of its base.

    `children` are the files whose bases have led here.
    """
    if path.resolve() in children:
        raise InputError(f"{path}: is its own base.")
    table, version = read_toml(path, VERSION)
    table = replaced(table, paths_of(path.parent))  # a model's own file has placeholders for its paths

    def pop_base(table: dict[str, Any]) -> dict[str, Values]:
        """Take the key `base` out of a table, and read the models of the file that it names."""
        base = table.pop("base", None)
        return _read(locate(str(base), PRESETS, "preset", path.parent), (*children, path.resolve())) if base else {}

    members = _pop_models(table, path)
    inherited = pop_base(table) or {ONLY: {}}
    defaults = {}
    if version == 1:
        defaults = _VERSION_1_DEFAULTS
        table = _within_limits(table)
        members = {name: _within_limits(member) for name, member in members.items()}
    shared = values_of(table, str(path), path.parent)
    names = list(inherited | members)
    if members and ONLY in names:  # a base of one model is then only what each member starts from
        names.remove(ONLY)
    models = {}
    for name in names:
        member = members.get(name, {})
        base = pop_base(member).get(ONLY) or inherited.get(name) or inherited.get(ONLY, {})
        models[name] = defaults | base | shared | values_of(member, str(path), path.parent)
    return models


def _pop_models(table: dict[str, Any], path: Path) -> dict[str, Values]:
    """Take the tables [models.NAME] out of a file's table, and return them by name."""
    members = table.pop("models", {})
    if not isinstance(members, dict) or not all(
        re.fullmatch(r"[\w-]+", name) and isinstance(member, dict) for name, member in members.items()
    ):
        raise InputError(f"{path}: each model is a table [models.NAME], named with letters, digits and dashes.")
    return members


def _within_limits(table: Mapping[str, Any]) -> Values:
    """A table of version 1 by dotted key, with each number of a `Rule.SATURATES` setting cut to today's upper limit."""
    values = dict(flatten(table))
    for key, allowed in keys_with(Rule.SATURATES).items():
        value: Any = values.get(key)
        if type(value) in (int, float):
            values[key] = type(value)(min(value, allowed.high))
    return values


def values_of(table: Mapping[str, Any], where: str, folder: Path) -> Values:
    """A table's checked values by dotted key. Paths from `folder` become absolute, since flows may run elsewhere."""
    values = {key: checked(key, value, where) for key, value in flatten(table)}
    for key, value in values.items():
        if key == "train.start_from" and is_address(value):
            values[key] = str(location(value, f"{where}: {key} ="))
            continue
        # A file's weights are left to `_require_local_weights`, which knows the networks in use.
        if _may_be_path(key, value) and (where == "--set" or not _names_weights_of_a_network(key)):
            local(value, f"{where}: {key} =")
        values[key] = _made_absolute(key, value, folder)
    return values


def _made_absolute(key: str, value: Any, folder: Path) -> Any:
    """The value with an absolute path, if it names a file or folder that exists; otherwise the value as it is."""
    if not value or (key.startswith("words.") and value in ("word2vec", "glove")):
        return value
    if has_rule(key, Rule.PATH):
        path = folder / Path(value).expanduser()
        return str(path.resolve()) if path.exists() else value
    if key.endswith(".checkpoint"):
        path = folder / Path(str(value)).expanduser()
        return str(path.resolve()) if path.is_dir() else value
    if key.startswith("streams.") and value.startswith("hf:"):
        path = folder / value.removeprefix("hf:")
        return f"hf:{path.resolve()}" if path.is_dir() else value
    return value


def _may_be_path(key: str, value: Any) -> bool:
    """Whether this setting is to be checked for an address where a local path belongs.

    A plug-in's own setting may well be an address, and a stream's hf:/folder only looks like one.
    """
    if key.startswith("streams."):
        return "://" in value
    return has_rule(key, Rule.PATH) or (key.endswith(".checkpoint") and not plugin_of(key.partition(".")[0]))


def _names_weights_of_a_network(key: str) -> bool:
    return key.startswith("extract.weights.") or key.endswith(".checkpoint")


def _require_local_weights(values: Values, settings: Settings, where: str) -> None:
    """Refuse an address as the weights of a network in use. A run's config.toml may hold anything for the others."""
    keys = [f"{settings.model}.checkpoint"]
    for extractor in settings.extractors:
        names = extractor, spec(extractor).weights_of, extractor.partition(":")[0]
        keys += [f"extract.weights.{name}" for name in names]
    for key in keys:
        if _may_be_path(key, values.get(key)):
            local(values.get(key), f"{where}: {key} =")
