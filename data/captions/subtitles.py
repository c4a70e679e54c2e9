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
    """Each one's text, start and end."""
    import webvtt

    form = "vtt" if text.lstrip().startswith("WEBVTT") else "srt"
    if form == "srt":  # in which YouTube's blank first line would end its cue
        text = "\n".join(map(str.rstrip, text.split("\n")))
        text = re.sub(r"(-->.*\n)\n(?= *\S)(?! *(\d+\s+)?[\d:.,]+ *-->)", r"\1", text)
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


def is_telemetry(path: Path) -> bool:
    """Whether its first cues are readings, such as a drone's of its height and exposure, and not sentences."""
    text = ""
    with suppress(OSError), path.open(encoding="utf-8", errors="replace") as file:  # reading it whole will say why
        text = file.read(20_000)
    cues = re.findall(r"-->.*\n((?:.+\n)+)", _TAG.sub("", text) + "\n")
    named = sum(len(set(_READING.findall(cue))) >= 2 for cue in cues)
    # Or else they are one form that is filled in again and again, as with a date and a time.
    forms = Counter(_NUMBER.sub("", cue) for cue in set(cues) if len(_NUMBER.findall(cue)) >= 4)
    alike = max(forms.values(), default=0)
    return named > 0.8 * len(cues) or alike > max(2, 0.8 * len(set(cues)))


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
    counts = [count for count in range(len(cue.lines), 0, -1) if before.lines[-count:] == cue.lines[:count]]
    return next((count for count in counts if count < len(cue.lines) + _is_flash(cue)), max(counts, default=0))


def _is_flash(cue: _Cue) -> bool:
    return (seconds_of(cue.end) or 0) - (seconds_of(cue.start) or 0) <= _FLASH_SECONDS
