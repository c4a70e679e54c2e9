"""When two spellings name the same video: `a`, `a.mp4`, `clips/a.mp4`; `7010` and `video7010`."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from data.errors import InputError

VIDEO_SUFFIXES = frozenset(
    {".3g2", ".3gp", ".asf", ".avi", ".dv", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov"}
    | {".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv"}
)
_NUMBERED = re.compile(r"(?:[A-Za-z]+[_-]?)?([0-9]{1,18})")


def without_extension(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and f"{dot}{suffix}".lower() in VIDEO_SUFFIXES else name


def match_ids(
    wanted: Mapping[str, Sequence[str]], known: Mapping[str, Sequence[str]], by_number: bool = True
) -> dict[str, list[str]]:
    """For each wanted id, the known ids that it may mean: none, one, or several if it is ambiguous.

    Both map an id to all of its names. A wanted id's names are tried in turn.
    """
    by_stem = defaultdict(list)
    for key, names in known.items():
        for name in names:
            by_stem[_parts(name)[-1]].append((name, key))
    found = {}
    for key, names in wanted.items():
        attempts = (_closest(name, by_stem.get(_parts(name)[-1], [])) for name in names)
        found[key] = next(filter(None, attempts), [])
    if not by_number:
        return found
    taken = {match for matches in found.values() for match in matches}
    return found | _match_numbers([key for key in wanted if not found[key]], known.keys() - taken)


def some(names: Iterable[str], shown: int = 3) -> str:
    """A few names for a message."""
    listed = list(names)
    return ", ".join(listed[:shown]) + (f" and {len(listed) - shown:,} more" if len(listed) > shown else "")


def _parts(name: str) -> list[str]:
    # macOS stores accents in file names as separate marks, and Windows writes its paths with backslashes.
    return without_extension(unicodedata.normalize("NFC", name)).replace("\\", "/").removeprefix("./").split("/")


def _closest(name: str, candidates: list[tuple[str, str]]) -> list[str]:
    """Of the candidates whose folders do not contradict `name`, those that agree with it best."""
    ours, extension = _parts(name), name.removeprefix(without_extension(name)).lower()
    ranks: dict[tuple[int, bool], set[str]] = defaultdict(set)
    for other, key in candidates:
        theirs = _parts(other)
        depth = min(len(ours), len(theirs))
        if ours[-depth:] == theirs[-depth:]:
            ranks[depth, bool(extension) and other.lower().endswith(extension)].add(key)
    return sorted(ranks[max(ranks)]) if ranks else []


def _match_numbers(wanted: Iterable[str], known: Iterable[str]) -> dict[str, list[str]]:
    """Pair bare numbers with prefixed ones, in either direction. `7` is not `007`, and `vid7` is not `video7`."""
    ours, theirs = _by_number(wanted), _by_number(known)
    found = {
        key: sorted(other for other in theirs[number] if _is_bare(other) != _is_bare(key))
        for number in ours.keys() & theirs.keys()
        for key in ours[number]
    }
    matched = sum(map(bool, found.values()))
    # Copies of MSVD count from 0 or from 1: matching those by number would pair each clip with its neighbour.
    for shift in (-1, 1):
        if matched > 1 and matched < len(ours) == sum(str(int(number) + shift) in theirs for number in ours):
            raise InputError(
                f"The ids {some(key for keys in ours.values() for key in keys)} seem to be numbered one apart from "
                f"{some(sorted(key for keys in theirs.values() for key in keys))}: one side may count from 0 and "
                "the other from 1. Use the same ids on both sides."
            )
    return found


def _by_number(names: Iterable[str]) -> dict[str, list[str]]:
    numbered = defaultdict(list)
    for name in names:
        if match := _NUMBERED.fullmatch(_parts(name)[-1]):
            numbered[match[1]].append(name)
    return dict(numbered)


def _is_bare(name: str) -> bool:
    return _parts(name)[-1].isdigit()
