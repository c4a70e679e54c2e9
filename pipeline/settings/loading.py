"""Presets and settings files, with overrides, to settings; and back to TOML."""

import difflib
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w

from reelcap.data.errors import InputError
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
_VERSION_1 = {name: key.version_1 for name, key in known_keys().items() if key.version_1}
ONLY = ""
"""The name of a recipe's model when it has just one."""

Recipe = dict[str, Settings]
"""The models of a run, by the name of each one's folder."""
Values = dict[str, Any]


def load_recipe(preset: str | Path, overrides: str | Sequence[str] = (), called: str = "") -> Recipe:
    """`overrides` are KEY=VALUE. They reach every model, or one if the key starts with `models.NAME.`.

    `called` is what messages call a file whose path would mean nothing to the user.
    """
    where = called or str(preset)
    models = _read(locate(preset, PRESETS, "preset"), ())
    for override in listed(overrides):
        (key, value), targets = split_override(override), list(models)
        if one := re.fullmatch(r"models\.([^.]+)\.(.+)", key):
            if one[1] not in models:
                raise InputError(f"--set {override}: {where} has no model called {one[1]!r}.")
            targets, key = [one[1]], one[2]
        for name in targets:
            models[name] |= values_of({key: value}, "--set", Path.cwd())
    built = {name: build(values, where) for name, values in models.items()}
    recipe = {name: replace(one, plugins=plugins_of([one.model, *one.extractors])) for name, one in built.items()}
    if not all(settings.extractors for settings in recipe.values()):
        raise InputError(f'{where}: no streams. Name one, as in streams.image = "resnet18.a1_in1k", or a base preset.')
    for name, settings in recipe.items():
        _require_local_weights(models[name], settings, where)
    require_shared(recipe, where)
    return recipe


def split_override(override: str) -> tuple[str, str]:
    """The key and the value of KEY=VALUE, without their quotation marks."""
    key, equals, value = override.partition("=")
    if not equals:
        raise InputError(f"--set {override}: write KEY=VALUE, such as train.epochs=10.")
    return key.strip().replace('"', ""), re.sub(r"""^(["'])(.*)\1$""", r"\2", value.strip())


def require_shared(models: Recipe, where: str) -> None:
    """Models that run together share one dataset, one extraction and one machine, so they cannot differ in those."""
    seen: dict[str, tuple[str, object]] = {}
    for name, settings in models.items():
        shared = {key: value for key, value in flatten(settings.as_tables()) if has_rule(key, Rule.SHARED)}
        shared |= {f"extract.weights.{one}": settings.extract.weights.get(one, "") for one in settings.extractors}
        for key, value in shared.items():
            if (first := seen.setdefault(key, (name, value)))[1] != value:
                raise InputError(
                    f"{where}: {first[0]!r} and {name!r} differ in {key}, which all that run together share. "
                    "Give it one value, or run them apart."
                )


def load_settings(preset: str | Path, overrides: str | Sequence[str] = ()) -> Settings:
    """The settings of a preset or file that has one model."""
    recipe = load_recipe(preset, overrides)
    if ONLY not in recipe:
        raise InputError(f"{preset} has several models ({', '.join(recipe)}), and one is needed here.")
    return recipe[ONLY]


def to_toml(recipe: Recipe, change: Callable[[Values], Values] = dict) -> str:
    """`change` is applied to each model's tables."""
    tables = {name: change(settings.as_tables()) for name, settings in recipe.items()}
    return tomli_w.dumps({"version": VERSION, **tables.get(ONLY, {"models": tables})})


def locate(name: str | Path, built_in: Path, noun: str, beside: Path = Path()) -> Path:
    """The built-in file of that name, else the user's."""
    local(name, noun)
    known = names_in(built_in)
    if str(name) in known:
        return built_in / f"{name}.toml"
    if (path := beside / Path(name).expanduser()).is_file():
        return path.absolute()
    nearest = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(str(name), known, n=1))
    raise InputError(f"{name}: no such {noun} or file.{nearest} The {noun}s are {', '.join(known)}.")


def read_toml(path: Path, newest: int) -> tuple[dict[str, Any], int]:
    """The file's table, and the version of its format."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path}: not TOML in UTF-8 ({error}).") from None
    if (version := table.pop("version", newest)) not in range(1, newest + 1):
        raise InputError(f"{path}: is of version {version!r}, and this Reelcap reads up to {newest}. Upgrade it.")
    return table, version


def _read(path: Path, seen: tuple[Path, ...]) -> dict[str, Values]:
    if path.resolve() in seen:
        raise InputError(f"{path}: is its own base.")
    (table, version), seen = read_toml(path, VERSION), (*seen, path.resolve())
    table = replaced(table, paths_of(path.parent))  # if it is a model's

    def based(table: dict[str, Any]) -> dict[str, Values]:
        base = table.pop("base", None)
        return _read(locate(str(base), PRESETS, "preset", path.parent), seen) if base else {}

    members = table.pop("models", {})
    if not isinstance(members, dict) or not all(
        re.fullmatch(r"[\w-]+", name) and isinstance(member, dict) for name, member in members.items()
    ):
        raise InputError(f"{path}: each model is a table [models.NAME], named with letters, digits and dashes.")
    inherited = based(table) or {ONLY: {}}
    if version == 1:
        table, members = _within_limits(table), {name: _within_limits(member) for name, member in members.items()}
    shared, models = values_of(table, str(path), path.parent), {}
    for name in dict.fromkeys([*(name for name in inherited if name != ONLY or not members), *members]):
        own = members.get(name, {})
        base = based(own).get(ONLY) or inherited.get(name) or inherited.get(ONLY, {})
        models[name] = (_VERSION_1 if version == 1 else {}) | base | shared | values_of(own, str(path), path.parent)
    return models


def _within_limits(table: Mapping[str, Any]) -> Values:
    """Version 1 had no upper limits. Beyond these settings' present ones, a value meant what the limit does."""
    highs = {key: allowed.high for key, allowed in keys_with(Rule.SATURATES).items()}
    return {
        key: type(value)(min(value, highs[key])) if key in highs and type(value) in (int, float) else value
        for key, value in flatten(table)
    }


def values_of(table: Mapping[str, Any], where: str, folder: Path) -> Values:
    """Checked values by dotted key. Paths become absolute, since flows may run in another folder."""
    values = {key: checked(key, value, where) for key, value in flatten(table)}
    for key, value in values.items():
        if _may_be_path(key, value) and (where == "--set" or not _is_of_one_network(key)):
            local(value, f"{where}: {key} =")
        if has_rule(key, Rule.PATH) and value and (path := folder / Path(value).expanduser()).exists():
            values[key] = value if key.startswith("words.") and value in ("word2vec", "glove") else str(path.resolve())
        elif key.endswith(".checkpoint") and value and (path := folder / Path(str(value)).expanduser()).is_dir():
            values[key] = str(path.resolve())
        elif key.startswith("streams.") and value.startswith("hf:") and (folder / value[3:]).is_dir():
            values[key] = f"hf:{(folder / value[3:]).resolve()}"
    return values


def _may_be_path(key: str, value: Any) -> bool:
    """A plug-in's own setting may well be an address, and a stream's hf:/folder only looks like one."""
    if key.startswith("streams."):
        return "://" in value
    return has_rule(key, Rule.PATH) or (key.endswith(".checkpoint") and not plugin_of(key.partition(".")[0]))


def _is_of_one_network(key: str) -> bool:
    return key.startswith("extract.weights.") or key.endswith(".checkpoint")


def _require_local_weights(values: Values, settings: Settings, where: str) -> None:
    """Only of the networks in use, since a finished run's config.toml may hold anything for the others."""
    networks = [one for name in settings.extractors for one in (name, spec(name).weights_of, name.partition(":")[0])]
    for key in [f"{settings.model}.checkpoint", *(f"extract.weights.{name}" for name in networks)]:
        if _may_be_path(key, values.get(key)):
            local(values.get(key), f"{where}: {key} =")
