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
from reelcap.pipeline.settings.backends import BACKENDS, BUILT_IN_BACKENDS
from reelcap.pipeline.settings.records import Settings, table_records
from reelcap.pipeline.settings.rules import Rule

_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Key:
    """What one setting allows."""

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
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _fields(record: Any, prefix: str = "", inherited: Rule = Rule.NONE) -> Iterator[tuple[str, Key]]:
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
            yield name, Key(kind, low, high, rules, field.default, field.metadata.get("version_1"))


def _rules_of(field: Field) -> Rule:
    """A field's own rules. Records in models/ cannot import `Rule`, so theirs are told by a name or a mark."""
    if "rules" in field.metadata:
        return field.metadata["rules"]
    rules = Rule.NAMES_WEIGHTS if field.name == "checkpoint" else Rule.NONE
    if field.metadata.get("added"):
        rules |= Rule.ADDED
    return rules


_COMMON = {name: key for name, key in _fields(Settings) if name not in ("tables", "plugins", "extract.revisions")}
_OPEN_TABLES = [name for name, key in _COMMON.items() if get_origin(key.kind) is dict]
"""Tables whose keys are the user's own, dots and all."""
_RESERVED = {"base", "models", "version", *(field.name for field in fields(Settings))}


def known_keys() -> dict[str, Key]:
    """Every setting, those of the plug-ins that are loaded included."""
    own = {name: key for table, record in table_records().items() for name, key in _own_keys(table, record).items()}
    return _COMMON | own | {"model": replace(_COMMON["model"], kind=Literal[tuple(CAPTIONERS)])}


def has_rule(key: str, rule: Rule) -> bool:
    """False for what is no setting."""
    name = next((table for table in _OPEN_TABLES if key.startswith(f"{table}.")), key)
    return bool((found := _COMMON.get(name) or known_keys().get(name)) and rule in found.rules)


def keys_with(rule: Rule) -> dict[str, Key]:
    return {name: key for name, key in _COMMON.items() if rule in key.rules}


def keyed(settings: Any, table: str = "") -> dict[str, Any]:
    """Those of a table's settings that go into a cache key or a run's identity. Every such key is made with this.

    `settings` is the table's record, or its values by name. Without `table`, the names are dotted keys.
    A setting with `Rule.ADDED` is left out while it says what releases without it did, so that their keys stay.
    """
    values = settings if isinstance(settings, Mapping) else asdict(settings)
    prefix = f"{table}." if table else ""
    added = {name: key.old_value for name, key in known_keys().items() if Rule.ADDED in key.rules}
    return {
        name: value for name, value in values.items() if prefix + name not in added or value != added[prefix + name]
    }


@cache
def _own_keys(table: str, record: type) -> dict[str, Key]:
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
        plain = all(option in _KINDS or get_origin(option) is Literal for option in _options(kinds[field.name]))
        if not plain or type(field.default) not in _KINDS:
            raise InputError(
                f"{where}: the setting {name}.{field.name} must be a bool, int, float, str or Literal, with a default."
            )
        _conformed(_own_keys(name, record)[f"{name}.{field.name}"], f"{name}.{field.name}", field.default, where)


def checked(key: str, value: Any, where: str) -> Any:
    """`value` in the type of the setting `key`. Text that spells a number or a boolean will do for one."""
    if key == "model" and isinstance(value, str) and value in BACKENDS.keys() - BUILT_IN_BACKENDS:
        raise InputError(
            f"{where}: {value} is a back end, which cannot be trained. Give it to caption or evaluate as --model."
        )
    if any(key.startswith(f"{table}.") for table in _OPEN_TABLES):
        return _conformed(Key(str), key, value, where)
    if key in _OPEN_TABLES or key not in (known := known_keys()):
        raise InputError(f"{where}: there is no setting {key!r}.{_suggestion(key)}")
    return _conformed(known[key], key, value, where)


def _conformed(allowed: Key, key: str, value: Any, where: str) -> Any:
    low, high = allowed.low, allowed.high
    options = _options(allowed.kind)
    for option in options:
        if (converted := _converted(value, option)) is not None:
            if type(converted) in (int, float) and not (low <= converted <= high and abs(converted) < 2**63):
                span = f"{low} or more, and finite" if high == math.inf else f"from {low} to {high}"
                span = "finite" if (low, high) == (-math.inf, math.inf) else span
                raise InputError(f"{where}: {key} must be {span}, not {value!s:.30}.")
            return converted
    kinds = " or ".join(_KINDS.get(option) or " or ".join(map(repr, get_args(option))) for option in options)
    raise InputError(f"{where}: {key} must be {kinds}, not {value!r:.80}.{FROM_A_PLUGIN if key == 'model' else ''}")


def _options(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def _converted(value: Any, kind: Any) -> Any:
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
    known = [f"{name}.NAME" if name in _OPEN_TABLES else name for name in known_keys()]
    same_ending = [name for name in known if name.rpartition(".")[2] == key.rpartition(".")[2]]
    nearest = same_ending or difflib.get_close_matches(key, known, n=1, cutoff=0.4)
    table, dot, _ = key.partition(".")
    foreign = dot and not any(name.startswith(f"{table}.") for name in known)
    return (f" Did you mean {' or '.join(nearest)}?" if nearest else "") + (FROM_A_PLUGIN if foreign else "")


def build(values: Mapping[str, Any], where: str) -> Settings:
    """The settings that checked `values` describe, with defaults for the rest.

    A part's table is kept only if the run uses that part, so that the run's config.toml needs no other plug-in.
    """
    values = {"train.keep_captions": bool(values.get("search.neighbours")), **values}
    settings, records = _record(values, where, Settings, ""), table_records()
    used = [name for name in (*ALWAYS_LISTED, settings.model, *settings.extractors) if name in records]
    tables = {name: asdict(_record(values, where, records[name], f"{name}.")) for name in used}
    # Defaults too get their field's type, so that `gain: float = 1` has the key that its config.toml will give it.
    typed = {name: {k: checked(f"{name}.{k}", v, where) for k, v in table.items()} for name, table in tables.items()}
    return _with_own_stream(replace(settings, tables=typed), where)


def _with_own_stream(settings: Settings, where: str) -> Settings:
    """The stream of a captioner that reads only its own extractor follows that captioner's table."""
    if settings.model not in CAPTIONERS or not (extractor := CAPTIONERS[settings.model].extractor):
        return settings
    own = extractor(settings.model_config)
    if foreign := [role for role, name in settings.streams.items() if name and name.split(":")[0] != own.split(":")[0]]:
        raise InputError(
            f"{where}: {settings.model} reads only its own stream. Add --set streams.{foreign[0]}= to drop that one."
        )
    return replace(settings, streams={"image": own})


def _record(values: Mapping[str, Any], where: str, record: Any, prefix: str) -> Any:
    given = {}
    for field in fields(record):
        key = f"{prefix}{field.name}"
        if is_dataclass(field.type):
            given[field.name] = _record(values, where, field.type, f"{key}.")
        elif key in _OPEN_TABLES:
            given[field.name] = {k.removeprefix(f"{key}."): v for k, v in values.items() if k.startswith(f"{key}.")}
        elif key in values:
            given[field.name] = values[key]
    try:
        return record(**given)
    except ValueError as error:
        raise InputError(f"{where}: {prefix}{error}.") from None
