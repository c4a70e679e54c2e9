"""The fields of a request besides its model and its message: those that the user adds, and those a server refuses."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from reelcap.data.errors import InputError
from reelcap.pipeline.settings.backends import ServerSettings

EXTRA = "server.extra"
_SET_ELSEWHERE = {
    "model": "Use --model.",
    "messages": "Use --prompt.",
    "stream": "Replies are read whole.",
    "max_tokens": "Set server.max_tokens.",
    "max_completion_tokens": "Set server.max_tokens.",
}
_REFUSED = re.compile(r"(?i)unsupported|not support|n't support|not allowed|not permitted|deprecated|only .*\b1\b")


def extra_fields(overrides: Sequence[str]) -> str:
    """The JSON object that overrides such as `server.extra.NAME=VALUE` add up to; an empty text for none.

    A value is JSON, or else text. Dots in a name make nested objects.
    """
    fields: dict[str, Any] = {}
    for override in overrides:
        key, _, text = override.partition("=")
        value = _value(text.strip())
        for name in reversed(key.strip().split(".")[2:]):
            value = {name: value}
        if not isinstance(value, dict):
            raise InputError(f"--set {override}: give a JSON object, or one field as {EXTRA}.NAME=VALUE.")
        fields = _merged(fields, value)
    for name, advice in _SET_ELSEWHERE.items():
        if name in fields:
            raise InputError(f"--set {EXTRA}: cannot have the field {name}. {advice}")
    return json.dumps(fields, sort_keys=True) if fields else ""


def _value(text: str) -> Any:
    """The JSON value that a text spells, with True and False as in Python too; or else the text."""
    text = text.removeprefix("'").removesuffix("'")
    try:
        return json.loads(text.lower() if text in ("True", "False") else text, parse_constant=str)
    except ValueError as error:
        if text.startswith(("{", "[")):
            raise InputError(f"--set {EXTRA}: {text!r:.80} is not valid JSON ({error}).") from None
        return text


def _merged(fields: dict[str, Any], more: Mapping[str, Any]) -> dict[str, Any]:
    """`fields` with `more` laid over them, also within the objects that both have."""
    merged = dict(fields)
    for name, value in more.items():
        both_are_objects = isinstance(value, dict) and isinstance(fields.get(name), dict)
        merged[name] = _merged(fields[name], value) if both_are_objects else value
    return merged


def first_fields(settings: ServerSettings) -> dict[str, Any]:
    """The fields to try first. Ollama knows only `max_tokens`, and its own temperature is 1."""
    fields = {"max_tokens": settings.max_tokens, "temperature": 0} | json.loads(settings.extra or "{}")
    return {name: value for name, value in fields.items() if value is not None}


def without_refused(fields: Mapping[str, Any], message: str) -> dict[str, Any]:
    """The fields without those of Reelcap's own that a server's message refuses, as OpenAI's reasoning models do."""
    fields = dict(fields)
    if _REFUSED.search(message):
        if "max_tokens" in message and "max_tokens" in fields:
            fields["max_completion_tokens"] = fields.pop("max_tokens")
        if "temperature" in message.lower() and fields.get("temperature") == 0:
            del fields["temperature"]
    return fields
