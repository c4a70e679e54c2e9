"""The cues of SRT and WebVTT files, each line of text once."""

import html
import io
import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from data.captions.times import seconds_of
from data.errors import InputError
from data.text.scripts import is_unspaced

_TAG = re.compile(r"(?i)</?(?:[biucvs]|font|ruby|rt|lang)(?:[ .][^<>]*)?>|<[\d:.]+>|\{\\[^}]*\}")
_AT_ONCE_SECONDS = 0.05
_TELEMETRY_NUMBERS = 5


class _Cue(NamedTuple):
    lines: list[str]
    start: str
    end: str


def cues_of(path: Path, text: str) -> list[tuple[str, str, str]]:
    """Each one's text, start and end."""
    import webvtt

    form = "vtt" if text.lstrip().startswith("WEBVTT") else "srt"
    if form == "srt":  # in which YouTube's blank first line would end its cue
        text = re.sub(r"(-->.*\n)[ \t]*\n(?=[ \t]*\S)(?!\s*(\d+\s+)?[\d:.,]+ *-->)", r"\1", text)
    try:
        cues = webvtt.from_buffer(io.StringIO(text.lstrip()), format=form).captions if text.strip() else []
    except (webvtt.errors.MalformedFileError, webvtt.errors.MalformedCaptionError) as error:
        raise InputError(f"{path}: not subtitles in SRT or WebVTT ({error}).") from None
    timed, blank = len(re.findall(r"(?m)^[ \d:.,]+-->", text)), len(re.findall(r"-->.*(\n\s*\n|\s*\Z)", text))
    if timed > len(cues) + blank:
        raise InputError(
            f"{path}: only {len(cues):,} of its {timed:,} cues can be read. Check their numbers and times."
        )
    plain = [_Cue(_lines(cue.raw_text, escaped=form == "vtt"), cue.start, cue.end) for cue in cues]
    return [(_joined(cue.lines), cue.start, cue.end) for cue in _unrolled(plain)]


def is_telemetry(text: str) -> bool:
    """Whether its first cues are readings, such as a drone's of its height and exposure, and not sentences."""
    cues = re.findall(r"-->.*\n((?:.+\n)+)", _TAG.sub("", text[:20_000]) + "\n")
    numbers, words = ([len(re.findall(one, cue)) for cue in cues] for one in (r"\d+(?:\.\d+)?", r"[^\W\d]+"))
    readings = [its >= _TELEMETRY_NUMBERS and 3 * its >= 2 * theirs for its, theirs in zip(numbers, words, strict=True)]
    return sum(readings) > 0.8 * len(readings)


def _lines(text: str, escaped: bool) -> list[str]:
    text = _TAG.sub("", text)
    return [line for line in map(str.strip, (html.unescape(text) if escaped else text).split("\n")) if line]


def _joined(lines: list[str]) -> str:
    joints = ["" if is_unspaced(before[-2:]) and is_unspaced(after[:2]) else " " for before, after in pairwise(lines)]
    return "".join(joint + line for joint, line in zip(["", *joints], lines, strict=False))


def _unrolled(cues: list[_Cue]) -> list[_Cue]:
    """In rolling subtitles, as YouTube's and television's are, a cue begins with the last lines of the one before."""
    repeated = [0, *(_repeated(before, cue) for before, cue in pairwise(cues))]
    rolled = [cue for cue, count in zip(cues, repeated, strict=False) if 0 < count < len(cue.lines) + _is_flash(cue)]
    if not rolled or 3 * len(rolled) < sum(bool(cue.lines) for cue in cues) - 1:
        return cues
    new = (cue._replace(lines=cue.lines[count:]) for cue, count in zip(cues, repeated, strict=True))
    return [cue for cue in new if cue.lines]


def _repeated(before: _Cue, cue: _Cue) -> int:
    """How many of its lines. If a line may be said twice, a cue that stays on screen has a new one."""
    if _seconds(before.end, cue.start) > 10 * _AT_ONCE_SECONDS:
        return 0
    counts = [count for count in range(len(cue.lines), 0, -1) if before.lines[-count:] == cue.lines[:count]]
    return next((count for count in counts if count < len(cue.lines) + _is_flash(cue)), max(counts, default=0))


def _is_flash(cue: _Cue) -> bool:
    return _seconds(cue.start, cue.end) <= _AT_ONCE_SECONDS


def _seconds(start: str, end: str) -> float:
    return (seconds_of(end) or 0) - (seconds_of(start) or 0)
