"""Start and end times as caption files write them."""

import math
import re

from reelcap.data.errors import InputError
from reelcap.data.spans import Span

_TIME = re.compile(r"(-)?(?:(?:(\d{1,4}):)?(\d{1,5}):)?(\d{1,9}(?:[.,]\d*)?(?:[eE](?:-\d+|\+?0*\d))?|[.,]\d+) ?s?")
_DOTTED = re.compile(r"(\d\d)\.(\d\d)\.(\d\d\.\d+)")
_DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}")
_EXPONENT = r"(?:[eE][-+]\d\d)?"
_PAIR = re.compile(
    rf"(?!\d{{4}}-\d\d$)\(?([\d.:]+{_EXPONENT}) ?(?:-->|[-–]|,(?= )|,(?=.*\))| to ) ?([\d.:]+{_EXPONENT})\)?"
)
TIMES_BEFORE = re.compile(rf"([\d.,:]+{_EXPONENT}) ([\d.,:]+{_EXPONENT}) ?##\s*")


def seconds_of(text: object) -> float | None:
    """The time that is written as seconds or [hh:]mm:ss, with a point or a comma; None for anything else."""
    if not isinstance(text, str):
        return None
    if dotted := _DOTTED.fullmatch(text):  # LSMDC's
        text = ":".join(dotted.groups())
    if not (match := _TIME.fullmatch(text.strip())):
        return None
    minus, hours, minutes, seconds = match.groups()
    total = 3600 * int(hours or 0) + 60 * int(minutes or 0) + float(seconds.replace(",", "."))
    return -total if minus else total


def span_of(start: object, end: object, where: str, unit: float = 1.0) -> Span | None:
    """The span between two written times, of which an empty one is the video's own. None without both, or for dates."""
    if not (start or end) or _DATE.match(str(start or end)):
        return None
    first = seconds_of(start) if start else 0.0
    last = seconds_of(end) if end else math.inf
    if first is None or last is None:
        raise InputError(
            f"{where}: {start if first is None else end!r:.60} is not a time. Write seconds or [hh:]mm:ss; or, to have "
            "each caption describe its whole video, add --set data.spans=false (for `score`, --no-spans)."
        )
    return round(first * unit, 3), round(last * unit, 3)


def pairs_in(value: object) -> list[list] | None:
    """The [start, end] pairs in a value that is one pair, "start-end" or a list of pairs. None for any other."""
    if isinstance(value, str) and (match := _PAIR.fullmatch(value.strip())):
        return [list(match.groups())]
    if isinstance(value, dict) and value.keys() >= {"start", "end"}:
        return [[value["start"], value["end"]]]
    if isinstance(value, list) and value:
        pairs = value if isinstance(value[0], list) else [value]
        if all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
            return pairs
    return None


def without_times(caption: str, where: str) -> tuple[str, Span | None]:
    """A caption without the `0.5 4.0##` that Charades-STA writes before it, and the span that those give."""
    if match := TIMES_BEFORE.match(caption):
        return caption[match.end() :], span_of(match[1], match[2], where)
    return caption, None


def in_name(span: Span, name: str) -> bool:
    """Whether a name ends in these times, as MSVD's, Kinetics' and LSMDC's do: its file was cut out already."""
    match = re.search(r"[_-]([\d.]+)[_-]([\d.]+)$", name)
    return match is not None and tuple(map(seconds_of, match.groups())) == span
