"""What to tell a user about fields: those that a file has, the likeliest, and those that were passed over."""

import re
import shlex
from collections.abc import Iterator, Mapping

from reelcap.data.captions.fields import CAPTION_NAMES, Columns, find_columns, plain_name
from reelcap.data.captions.times import seconds_of
from reelcap.data.errors import InputError
from reelcap.data.ids import some, without_extension
from reelcap.data.settings import DataSettings
from reelcap.data.text.scripts import spaced_out


class MissingFieldError(InputError):
    """A file has no field for the video, or none for the caption."""


def missing_field(record: Mapping[str, object], settings: DataSettings, where: str, video: bool) -> MissingFieldError:
    """`record` is a sample, and `video` says which of the two fields it lacks."""
    fields = dict(_leaves(record))
    kind, asked = ("video", settings.video_field) if video else ("caption", settings.caption_field)
    options = {}
    if video:
        options["video"] = _likeliest_video(fields)
    if not video or not (settings.caption_field or find_columns(tuple(record), settings).captions):
        options["caption"] = _likeliest_caption(fields)
    if not video and not settings.video_field and (named := _likeliest_video(fields)) and "." in named:
        options = {"video": named} | options
    advice = " ".join(f"--{name}-field {shlex.quote(field)}" for name, field in options.items() if field)
    return MissingFieldError(
        f'{where}: no "{asked or kind}" among the fields {some(fields, 20) or "(none)"}. '
        + (f"Try {advice}, or rename it." if advice else f"Add one, or name it with --{kind}-field.")
    )


def passed_over(record: Mapping[str, object], columns: Columns, settings: DataSettings, path: str) -> list[str]:
    """Notes on fields of a sample that could be the caption or its times, and are not read."""
    keys, notes = list(record), []
    used = {*columns.videos, *columns.captions, columns.category, columns.group}
    used |= {keys.index("prompt")} if {"model", "prompt"} <= set(keys) else set()  # which `reelcap caption` asked
    others = [
        key
        for at, key in enumerate(keys)
        if at not in used
        and (re.fullmatch("|".join(CAPTION_NAMES), plain_name(key)) or holds_sentences({key: record[key]}))
    ]
    if others and columns.captions and not settings.caption_field:
        notes.append(
            f"{path}: the captions were taken from {keys[columns.captions[0]]}, and not from {some(others)}. "
            f"To choose, add --caption-field {shlex.quote(others[0])}."
        )
    timed = [
        key
        for key in keys
        if re.search(r"(?i:(?<![a-z])(start|begin|end|stop))|Start|End(?![a-z])", key) and _is_time(record[key])
    ]
    for pair in ({"from", "to"}, {"in", "out"}):
        both = [key for key in keys if plain_name(key) in pair and _is_time(record[key])]
        timed += both if len(both) == 2 else []
    if timed and columns.start is None and settings.spans:
        notes.append(f"{path}: {some(timed)} cannot be used as times. Spans need `start` and `end`, in seconds.")
    return notes


def _is_time(value: object) -> bool:
    return seconds_of(value[0] if isinstance(value, list) and value else value) is not None


def holds_sentences(record: Mapping[str, object]) -> bool:
    return any(_words(text) >= 3 for _, text in _leaves(record))


def _leaves(value: object, path: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    """Each dotted path, with its first value."""
    if isinstance(value, Mapping) and depth < 8:
        for key, one in list(value.items())[:50]:
            yield from _leaves(one, f"{path}.{key}".removeprefix("."), depth + 1)
    elif isinstance(value, list) and value and depth < 8:
        yield from _leaves(value[0], path, depth + 1)
    else:
        yield path, value if isinstance(value, str) else ""


def _words(text: str) -> int:
    return (
        0
        if text != without_extension(text)
        else sum(any(map(str.isalpha, word)) for word in spaced_out(text[:500]).split())
    )


def _likeliest_caption(fields: Mapping[str, str]) -> str:
    def rank(name: str) -> tuple[bool, int]:
        return _words(fields[name]) > 1 and bool(re.search("cap|sent|desc|text", name.lower())), _words(fields[name])

    return max((name for name in fields if _words(fields[name])), key=rank, default="")


def _likeliest_video(fields: Mapping[str, str]) -> str:
    def rank(name: str) -> tuple[bool, bool, bool]:
        text = fields[name]
        return "://" not in text, text != without_extension(text), bool(re.search("vid|clip|file", name.lower()))

    return max((name for name, text in fields.items() if text and _words(text) < 2), key=rank, default="")
