"""Settings records from dotted keys and their values, each checked against its field."""

import difflib
import math
from collections.abc import Iterator, Mapping
from dataclasses import Field, asdict, dataclass, fields, is_dataclass, replace
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from reelcap.data.errors import FROM_A_PLUGIN, InputError
from reelcap.models.registry import ALWAYS_LISTED, CAPTIONERS
from reelcap.pipeline.settings.backends import BACKENDS, BUILT_IN_BACKENDS, CHAT_PROMPT, PLAIN_PROMPT
from reelcap.pipeline.settings.records import Settings, table_records
from reelcap.pipeline.settings.rules import Rule

_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class SettingSpec:
    """What one setting allows, with its rules and its default."""

    kind: Any
    low: float = -math.inf
    high: float = math.inf
    rules: Rule = Rule.NONE
    default: Any = None
    version_1: Any = None
    """The first release's default, if it had another."""

    @property
    def old_value(self) -> Any:
        """The value that says what a release did which lacked this setting."""
        return self.default if self.version_1 is None else self.version_1


def flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of nested tables, with its dotted key."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _fields(record: Any, prefix: str = "", inherited: Rule = Rule.NONE) -> Iterator[tuple[str, SettingSpec]]:
    """Each setting of a record and of the records within it, by dotted key. `inherited` are its table's rules."""
    kinds = get_type_hints(record)
    for field in fields(record):
        name = f"{prefix}{field.name}"
        kind = kinds[field.name]
        rules = inherited | _rules_of(field)
        if is_dataclass(kind):
            yield from _fields(kind, f"{name}.", rules)
        else:
            low, high = field.metadata.get("range") or (-math.inf, math.inf)
            yield name, SettingSpec(kind, low, high, rules, field.default, field.metadata.get("version_1"))


def _rules_of(field: Field) -> Rule:
    """A field's own rules. Records in models/ cannot import `Rule`, so theirs are told by a name or a mark."""
    if "rules" in field.metadata:
        return field.metadata["rules"]
    rules = Rule.NAMES_WEIGHTS if field.name == "checkpoint" else Rule.NONE
    if field.metadata.get("added"):
        rules |= Rule.ADDED
    return rules


_COMMON = {name: key for name, key in _fields(Settings) if name not in ("tables", "plugins", "extract.revisions")}
"""The settings that belong to no captioner, extractor or back end."""
_OPEN_TABLES = [name for name, key in _COMMON.items() if get_origin(key.kind) is dict]
"""Tables whose keys are the user's own, dots and all."""
_RESERVED = {"base", "models", "version", *(field.name for field in fields(Settings))}


def known_keys() -> dict[str, SettingSpec]:
    """Every setting, those of the plug-ins that are loaded included."""
    keys = dict(_COMMON)
    for table, record in table_records().items():
        keys |= _table_keys(table, record)
    keys["model"] = replace(keys["model"], kind=Literal[tuple(CAPTIONERS)])
    return keys


def has_rule(key: str, rule: Rule) -> bool:
    """Whether the setting with this dotted key has the rule. It is false for a key that is no setting."""
    name = _open_table_of(key) or key
    spec = _COMMON.get(name) or known_keys().get(name)
    return spec is not None and rule in spec.rules


def _open_table_of(key: str) -> str | None:
    """The table of users' own keys in which this dotted key lies, such as `streams`; None for any other key."""
    return next((table for table in _OPEN_TABLES if key.startswith(f"{table}.")), None)


def keys_with(rule: Rule) -> dict[str, SettingSpec]:
    """The settings that have this rule, leaving out those of captioners, extractors and back ends."""
    return {name: key for name, key in _COMMON.items() if rule in key.rules}


def keyed(settings: Any, table: str = "") -> dict[str, Any]:
    """The settings of a table that go into a cache key or a run's identity. Every such key is made with this.

    `settings` is the table's record, or its values by name. Without `table`, the names are dotted keys.
    A setting with `Rule.ADDED` is left out while it says what releases without it did, so that their keys stay.
    For the same reason, the default prompt of named models counts as the one that it replaced.
    """
    values = dict(settings) if isinstance(settings, Mapping) else asdict(settings)
    prefix = f"{table}." if table else ""
    for name, value in values.items():
        if prefix + name in ("vlm.prompt", "server.prompt") and value == CHAT_PROMPT:
            values[name] = PLAIN_PROMPT
    added = {name: key.old_value for name, key in known_keys().items() if Rule.ADDED in key.rules}
    return {
        name: value for name, value in values.items() if prefix + name not in added or value != added[prefix + name]
    }


@cache
def _table_keys(table: str, record: type) -> dict[str, SettingSpec]:
    """The settings of one captioner, extractor or back end, by dotted key."""
    return dict(_fields(record, f"{table}."))


def require_usable_table(name: str, record: Any, where: str) -> None:
    """Refuse a plug-in's settings unless they can be read from `--set` and written to TOML."""
    if name in _RESERVED:
        raise InputError(f"{where}: the settings already use the name {name}. Give another, such as my-{name}.")
    if record is None:
        return
    if not (isinstance(record, type) and is_dataclass(record)):
        raise InputError(f"{where}: the settings of {name} must be a dataclass, and not {record!r}.")
    try:
        kinds = get_type_hints(record)
    except NameError as error:
        raise InputError(f"{where}: a type in the settings of {name} is unknown ({error}).") from None
    for field in fields(record):
        key = f"{name}.{field.name}"
        is_plain = all(option in _TYPE_NAMES or get_origin(option) is Literal for option in _options(kinds[field.name]))
        if not is_plain or type(field.default) not in _TYPE_NAMES:
            raise InputError(f"{where}: the setting {key} must be a bool, int, float, str or Literal, with a default.")
        _conformed(_table_keys(name, record)[key], key, field.default, where)


def checked(key: str, value: Any, where: str) -> Any:
    """`value` in the type of the setting `key`. Text that spells a number or a boolean will do for one."""
    if key == "model" and isinstance(value, str) and value in BACKENDS.keys() - BUILT_IN_BACKENDS:
        raise InputError(
            f"{where}: {value} is a back end, which cannot be trained. Give it to caption or evaluate as --model."
        )
    if _open_table_of(key):
        return _conformed(SettingSpec(str), key, value, where)
    known = known_keys()
    if key in _OPEN_TABLES or key not in known:
        raise InputError(f"{where}: there is no setting {key!r}.{_suggestion(key)}")
    return _conformed(known[key], key, value, where)


def _conformed(spec: SettingSpec, key: str, value: Any, where: str) -> Any:
    """`value` in the first of the setting's types that it fits. A value that fits none, or its range, is refused."""
    options = _options(spec.kind)
    for option in options:
        converted = _converted(value, option)
        if converted is None:
            continue
        if type(converted) in (int, float) and not (spec.low <= converted <= spec.high and abs(converted) < 2**63):
            raise InputError(f"{where}: {key} must be {_range_in_words(spec)}, not {value!s:.30}.")
        return converted
    kinds = " or ".join(map(_type_in_words, options))
    hint = FROM_A_PLUGIN if key == "model" else ""
    raise InputError(f"{where}: {key} must be {kinds}, not {value!r:.80}.{hint}")


def _range_in_words(spec: SettingSpec) -> str:
    if spec.high != math.inf:
        return f"from {spec.low} to {spec.high}"
    return "finite" if spec.low == -math.inf else f"{spec.low} or more, and finite"


def _type_in_words(kind: Any) -> str:
    """What to call a plain type in a message, or the choices of a `Literal`."""
    return _TYPE_NAMES.get(kind) or " or ".join(map(repr, get_args(kind)))


def _options(kind: Any) -> tuple[Any, ...]:
    """The members of a union of types, or the one type."""
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def _converted(value: Any, kind: Any) -> Any:
    """`value` as the plain type or `Literal` `kind`; None if it cannot be one."""
    if get_origin(kind) is Literal:
        return value if value in get_args(kind) else None
    if type(value) is kind:
        return value
    if kind is bool:
        return {"true": True, "false": False}.get(str(value).lower())
    if kind in (int, float):
        try:
            return kind(str(value))
        except ValueError:
            return None
    return None


def _suggestion(key: str) -> str:
    """The end of the message about an unknown key: what may have been meant, and whether a plug-in may be missing."""
    names = [f"{name}.NAME" if name in _OPEN_TABLES else name for name in known_keys()]
    nearest = [name for name in names if name.rpartition(".")[2] == key.rpartition(".")[2]]
    if not nearest:
        nearest = difflib.get_close_matches(key, names, n=1, cutoff=0.4)
    suggestion = f" Did you mean {' or '.join(nearest)}?" if nearest else ""
    table, dot, _ = key.partition(".")
    if dot and not any(name.startswith(f"{table}.") for name in names):
        suggestion += FROM_A_PLUGIN
    return suggestion


def build(values: Mapping[str, Any], where: str) -> Settings:
    """The settings that checked `values` describe, with defaults for the rest.

    A part's table is kept only if the run uses that part, so that the run's config.toml needs no other plug-in.
    """
    values = {"train.keep_captions": bool(values.get("search.neighbours")), **values}
    settings = _record(values, where, Settings, "")
    records = table_records()
    tables = {}
    for name in (*ALWAYS_LISTED, settings.model, *settings.extractors):
        if name in records:
            table = asdict(_record(values, where, records[name], f"{name}."))
            # Defaults too get their field's type, so that `gain: float = 1` has the key that its config.toml will give.
            tables[name] = {key: checked(f"{name}.{key}", value, where) for key, value in table.items()}
    return _with_own_stream(replace(settings, tables=tables), where)


def _with_own_stream(settings: Settings, where: str) -> Settings:
    """If the captioner reads only its own extractor, make that the one stream, and refuse any other."""
    captioner = CAPTIONERS.get(settings.model)
    if not (captioner and captioner.extractor):
        return settings
    extractor = captioner.extractor(settings.model_config)
    for role, name in settings.streams.items():
        if name and name.partition(":")[0] != extractor.partition(":")[0]:
            raise InputError(
                f"{where}: {settings.model} reads only its own stream. Add --set streams.{role}= to drop that one."
            )
    return replace(settings, streams={"image": extractor})


def _record(values: Mapping[str, Any], where: str, record: Any, prefix: str) -> Any:
    """An instance of the dataclass `record`, and of those within it, from the values whose keys start with `prefix`."""
    arguments = {}
    for field in fields(record):
        key = f"{prefix}{field.name}"
        if is_dataclass(field.type):
            arguments[field.name] = _record(values, where, field.type, f"{key}.")
        elif key in _OPEN_TABLES:
            within = [name for name in values if name.startswith(f"{key}.")]
            arguments[field.name] = {name.removeprefix(f"{key}."): values[name] for name in within}
        elif key in values:
            arguments[field.name] = values[key]
    try:
        return record(**arguments)
    except ValueError as error:
        raise InputError(f"{where}: {prefix}{error}.") from None
