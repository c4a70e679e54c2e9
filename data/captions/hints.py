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

_START_OR_END = re.compile(r"(?i:(?<![a-z])(start|begin|end|stop))|Start|End(?![a-z])")


class MissingFieldError(InputError):
    """A file has no field for the video, or none for the caption."""


def missing_field(record: Mapping[str, object], settings: DataSettings, where: str, video: bool) -> MissingFieldError:
    """The error for a `record` that lacks its `video` field, or else its caption field. It suggests likely ones."""
    fields = dict(_leaves(record))
    video_guess = _likeliest_video(fields)
    guesses = {}
    if video:
        guesses["video"] = video_guess
        if not (settings.caption_field or find_columns(tuple(record), settings).captions):
            guesses["caption"] = _likeliest_caption(fields)
    else:
        if not settings.video_field and "." in video_guess:  # a nested field is never found by its name alone
            guesses["video"] = video_guess
        guesses["caption"] = _likeliest_caption(fields)

    kind = "video" if video else "caption"
    asked = settings.video_field if video else settings.caption_field
    options = " ".join(f"--{name}-field {shlex.quote(field)}" for name, field in guesses.items() if field)
    advice = f"Try {options}, or rename it." if options else f"Add one, or name it with --{kind}-field."
    return MissingFieldError(f'{where}: no "{asked or kind}" among the fields {some(fields, 20) or "(none)"}. {advice}')


def passed_over(record: Mapping[str, object], columns: Columns, settings: DataSettings, path: str) -> list[str]:
    """Notes on the fields of a sample record that could be the caption or its times, and are not read."""
    notes = []
    unread = _unread_caption_fields(record, columns)
    if unread and columns.captions and not settings.caption_field:
        notes.append(
            f"{path}: the captions were taken from {list(record)[columns.captions[0]]}, and not from {some(unread)}. "
            f"To choose, add --caption-field {shlex.quote(unread[0])}."
        )
    timed = _time_fields(record)
    if timed and columns.start is None and settings.spans:
        notes.append(f"{path}: {some(timed)} cannot be used as times. Spans need `start` and `end`, in seconds.")
    return notes


def _unread_caption_fields(record: Mapping[str, object], columns: Columns) -> list[str]:
    """The fields that are not read, though they are named like captions or hold sentences."""
    keys = list(record)
    used = {*columns.videos, *columns.captions, columns.category, columns.group}
    if "model" in keys and "prompt" in keys:  # `reelcap caption` wrote this, and the prompt is what it asked
        used.add(keys.index("prompt"))
    unused = [key for position, key in enumerate(keys) if position not in used]
    usual_name = "|".join(CAPTION_NAMES)
    return [key for key in unused if re.fullmatch(usual_name, plain_name(key)) or holds_sentences({key: record[key]})]


def _time_fields(record: Mapping[str, object]) -> list[str]:
    """The fields that hold a time and are named like a start or an end."""
    fields = [key for key in record if _START_OR_END.search(key) and _is_time(record[key])]
    for pair in ({"from", "to"}, {"in", "out"}):
        both = [key for key in record if plain_name(key) in pair and _is_time(record[key])]
        if len(both) == 2:
            fields += both
    return fields


def _is_time(value: object) -> bool:
    """Whether a value is a time, or a list that begins with one."""
    if isinstance(value, list) and value:
        value = value[0]
    return seconds_of(value) is not None


def holds_sentences(record: Mapping[str, object]) -> bool:
    """Whether any field of a record, however deep, holds three words or more."""
    return any(_word_count(text) >= 3 for _, text in _leaves(record))


def _leaves(value: object, path: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    """The dotted path of each innermost field of a record, with its first value if that is text."""
    if isinstance(value, Mapping) and depth < 8:
        for key, member in list(value.items())[:50]:
            yield from _leaves(member, f"{path}.{key}".removeprefix("."), depth + 1)
    elif isinstance(value, list) and value and depth < 8:
        yield from _leaves(value[0], path, depth + 1)
    else:
        yield path, value if isinstance(value, str) else ""


def _word_count(text: str) -> int:
    """The number of words at the start of a text. The name of a video file has none."""
    if text != without_extension(text):
        return 0
    return sum(any(map(str.isalpha, word)) for word in spaced_out(text[:500]).split())


def _likeliest_caption(fields: Mapping[str, str]) -> str:
    """The name of the field with the most words, preferring one that is named like a caption. Empty if none has any."""

    def rank(name: str) -> tuple[bool, int]:
        words = _word_count(fields[name])
        named_like_caption = bool(re.search("cap|sent|desc|text", name.lower()))
        return words > 1 and named_like_caption, words

    return max((name for name in fields if _word_count(fields[name])), key=rank, default="")


def _likeliest_video(fields: Mapping[str, str]) -> str:
    """The name of the field that looks most like a video's id. Empty if all are blank or hold several words."""

    def rank(name: str) -> tuple[bool, bool, bool]:
        text = fields[name]
        is_local = "://" not in text
        is_file_name = text != without_extension(text)
        named_like_video = bool(re.search("vid|clip|file", name.lower()))
        return is_local, is_file_name, named_like_video

    return max((name for name, text in fields.items() if text and _word_count(text) < 2), key=rank, default="")
