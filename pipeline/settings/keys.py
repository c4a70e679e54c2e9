"""Settings records from dotted keys and their values, each checked against its field."""

import difflib
import math
from collections.abc import Iterator, Mapping
from dataclasses import Field, fields, is_dataclass
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from data.errors import InputError
from pipeline.settings.records import Settings

_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _fields(record: Any, prefix: str = "") -> Iterator[tuple[str, Field]]:
    for field in fields(record):
        if is_dataclass(field.type):
            yield from _fields(field.type, f"{prefix}{field.name}.")
        else:
            yield f"{prefix}{field.name}", field


FIELDS = dict(_fields(Settings))
_OPEN_TABLES = [key for key, field in FIELDS.items() if get_origin(field.type) is dict]
"""Tables whose keys are the user's own, dots and all."""


def checked(key: str, value: Any, where: str) -> Any:
    """`value` in the type of the setting `key`. Text that spells a number or a boolean will do for one."""
    if any(key.startswith(f"{table}.") for table in _OPEN_TABLES):
        kind, (low, high) = str, (-math.inf, math.inf)
    elif key in FIELDS and key not in _OPEN_TABLES:
        kind, (low, high) = FIELDS[key].type, FIELDS[key].metadata.get("range", (0, math.inf))  # type: ignore[assignment]
    else:
        raise InputError(f"{where}: there is no setting {key!r}.{_suggestion(key)}")
    options = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    for option in options:
        if (converted := _converted(value, option)) is not None:
            if type(converted) in (int, float) and not (low <= converted <= high and math.isfinite(converted)):
                span = f"{low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
                raise InputError(f"{where}: {key} must be {span}, not {value}.")
            return converted
    allowed = " or ".join(_KINDS.get(option) or " or ".join(map(repr, get_args(option))) for option in options)
    raise InputError(f"{where}: {key} must be {allowed}, not {value!r}.")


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
    known = [f"{name}.NAME" if name in _OPEN_TABLES else name for name in FIELDS]
    same_ending = [name for name in known if name.rpartition(".")[2] == key.rpartition(".")[2]]
    nearest = same_ending or difflib.get_close_matches(key, known, n=1, cutoff=0.4)
    return f" Did you mean {' or '.join(nearest)}?" if nearest else ""


def build(values: Mapping[str, Any], where: str, record: Any = Settings, prefix: str = "") -> Any:
    """The record that checked `values` describe, with defaults for the rest."""
    given = {}
    for field in fields(record):
        key = f"{prefix}{field.name}"
        if is_dataclass(field.type):
            given[field.name] = build(values, where, field.type, f"{key}.")
        elif key in _OPEN_TABLES:
            given[field.name] = {k.removeprefix(f"{key}."): v for k, v in values.items() if k.startswith(f"{key}.")}
        elif key in values:
            given[field.name] = values[key]
    try:
        return record(**given)
    except ValueError as error:
        raise InputError(f"{where}: {prefix}{error}.") from None
