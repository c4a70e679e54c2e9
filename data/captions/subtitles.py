"""The cues of SRT and WebVTT files, each line of text once."""

import html
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from reelcap.data.captions.times import seconds_of
from reelcap.data.errors import InputError
from reelcap.data.text.scripts import is_unspaced

_TAG = re.compile(r"(?i)</?(?:[biucvs]|font|ruby|rt|lang)(?:[ .][^<>]*)?>|<[\d:.]+>|\{\\[^}]*\}")
_FLASH_SECONDS = 0.05
_READING = re.compile(
    r"(?i)(?<![a-z])(iso|ss|ev|shutter|fnum|gps|lat|lon|latitude|longitude|alt|framecnt|srtcnt|flighttime|bitrate)"
    r" ?[:(]? ?\(?F?[-+]?\d"
)
_NUMBER = re.compile(r"[-+]?\d+(?:\.\d+)?")


class _Cue(NamedTuple):
    lines: list[str]
    start: str
    end: str


def cues_of(path: Path, text: str) -> list[tuple[str, str, str]]:
    """The text, start and end of each cue in a subtitle file's `text`."""
    import webvtt

    form = "vtt" if text.lstrip().startswith("WEBVTT") else "srt"
    if form == "srt":  # YouTube's cues may begin with a blank line, which in SRT would end them
        text = "\n".join(map(str.rstrip, text.split("\n")))
        text = re.sub(r"(-->.*\n)\n(?= *\S)(?! *(\d+\s+)?[\d:.,]+ *-->)", r"\1", text)
    try:
        cues = webvtt.from_buffer(io.StringIO(text.lstrip()), format=form).captions if text.strip() else []
    except (webvtt.errors.MalformedFileError, webvtt.errors.MalformedCaptionError) as error:
        raise InputError(f"{path}: not subtitles in SRT or WebVTT ({error}).") from None
    timed = len(re.findall(r"(?m)^[ \d:.,]+-->", text))
    blank = len(re.findall(r"-->.*(\n\s*\n|\s*\Z)", text))
    if timed > len(cues) + blank:
        raise InputError(
            f"{path}: only {len(cues):,} of its {timed:,} cues can be read. Check their numbers and times."
        )
    plain = [_Cue(_lines(cue.raw_text, escaped=form == "vtt"), cue.start, cue.end) for cue in cues]
    return [(_joined(cue.lines), cue.start, cue.end) for cue in _unrolled(plain)]


def is_telemetry(path: Path) -> bool:
    """Whether a file's first cues are readings, such as a drone's of its height and exposure, and not sentences."""
    text = ""
    with suppress(OSError), path.open(encoding="utf-8", errors="replace") as file:  # reading it whole will say why
        text = file.read(20_000)
    cues = re.findall(r"-->.*\n((?:.+\n)+)", _TAG.sub("", text) + "\n")
    with_readings = sum(len(set(_READING.findall(cue))) >= 2 for cue in cues)
    # Or else they are one form that is filled in again and again, as with a date and a time.
    forms = Counter(_NUMBER.sub("", cue) for cue in set(cues) if len(_NUMBER.findall(cue)) >= 4)
    of_commonest_form = max(forms.values(), default=0)
    return with_readings > 0.8 * len(cues) or of_commonest_form > max(2, 0.8 * len(set(cues)))


def _lines(text: str, escaped: bool) -> list[str]:
    """A cue's lines, without tags or blank ones. `escaped` text has HTML's entities."""
    text = _TAG.sub("", text)
    if escaped:
        text = html.unescape(text)
    return [line for line in map(str.strip, text.split("\n")) if line]


def _joined(lines: list[str]) -> str:
    """Lines joined by spaces, except within a script that has none."""
    text = lines[0] if lines else ""
    for before, after in pairwise(lines):
        if not (is_unspaced(before[-2:]) and is_unspaced(after[:2])):
            text += " "
        text += after
    return text


def _unrolled(cues: list[_Cue]) -> list[_Cue]:
    """The cues without their repeated lines, if the subtitles roll as YouTube's and television's do.

    In those, a third or more of the cues begin with the last lines of the one before.
    """
    repeats = [0, *(_repeated_lines(before, cue) for before, cue in pairwise(cues))]
    rolling = sum(_rolls(cue, repeated) for cue, repeated in zip(cues, repeats, strict=False))
    with_text = sum(bool(cue.lines) for cue in cues)
    if not rolling or 3 * rolling < with_text - 1:
        return cues
    shortened = (cue._replace(lines=cue.lines[repeated:]) for cue, repeated in zip(cues, repeats, strict=True))
    return [cue for cue in shortened if cue.lines]


def _repeated_lines(before: _Cue, cue: _Cue) -> int:
    """How many of a cue's first lines are the last ones of the cue before.

    If several counts fit, because a line is said twice, the largest with which the cue `_rolls` is taken.
    """
    counts = [count for count in range(len(cue.lines), 0, -1) if before.lines[-count:] == cue.lines[:count]]
    for count in counts:
        if _rolls(cue, count):
            return count
    return max(counts, default=0)


def _rolls(cue: _Cue, repeated_lines: int) -> bool:
    """Whether a cue that repeats so many lines looks like a rolling one: it adds a line, or only flashes by."""
    if not repeated_lines:
        return False
    seconds = (seconds_of(cue.end) or 0) - (seconds_of(cue.start) or 0)
    return repeated_lines < len(cue.lines) or seconds <= _FLASH_SECONDS
