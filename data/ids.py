"""When two spellings name the same video: `a`, `a.mp4`, `clips/a.mp4`; `7010` and `video7010`."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import TypeVar

from reelcap.data.errors import InputError

Key = TypeVar("Key")

VIDEO_SUFFIXES = frozenset(
    {".3g2", ".3gp", ".3gpp", ".asf", ".avi", ".divx", ".dv", ".f4v", ".flv", ".gif", ".m2t", ".m2ts", ".m2v", ".m4v"}
    | {".mkv", ".mod", ".mov", ".mp4", ".mpe", ".mpeg", ".mpg", ".mts", ".mxf", ".ogm", ".ogv", ".qt", ".rm", ".rmvb"}
    | {".tod", ".ts", ".vob", ".vro", ".webm", ".wmv", ".wtv"}
)
_DEEPEST = 32
_NUMBERED = re.compile(r"(?:[A-Za-z]+[_-]?)?([0-9]{1,18})")


def without_extension(name: str) -> str:
    """`name` without a video's extension. Any other ending stays."""
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and f"{dot}{suffix}".lower() in VIDEO_SUFFIXES else name


def distinct_names(choices: Mapping[Key, tuple[str, str]], fold: Callable[[str], str] = str) -> dict[Key, str]:
    """Choose between each key's short and long name: the short one, unless another key has it too.

    The long names must differ. Names are compared after `fold`.
    """
    owners = defaultdict(list)
    for key, (short, _) in choices.items():
        owners[fold(short)].append(key)
    names = {key: short for key, (short, _) in choices.items()}
    clashing = [key for keys in owners.values() if len(keys) > 1 for key in keys]
    while clashing:  # a.mov beside a.mp4 takes its long name, which is the short one of a.mov.mp4
        key = clashing.pop()
        names[key] = choices[key][1]
        clashing += owners.pop(fold(names[key]), [])
    return names


def match_ids(
    wanted: Mapping[str, Sequence[str]], known: Mapping[str, Sequence[str]], by_number: bool = True
) -> dict[str, list[str]]:
    """For each wanted id, the known ids that it may mean: none, one, or several if it is ambiguous.

    Both map an id to all of its names. A wanted id's names are tried in turn. With `by_number`, the ids that are
    then left over are paired by their numbers, as `7010` is with `video7010`.
    """
    index = IdIndex(known)
    matches = {key: next(filter(None, map(index.closest, names)), []) for key, names in wanted.items()}
    if not by_number:
        return matches
    unmatched = [key for key in wanted if not matches[key]]
    taken = {key for keys in matches.values() for key in keys}
    return matches | _match_numbers(unmatched, known.keys() - taken)


def some(names: Iterable[str], shown: int = 3) -> str:
    """The first few names for a message, as in "a, b, c and 4 more"."""
    listed = list(names)
    text = ", ".join(listed[:shown])
    if len(listed) > shown:
        text += f" and {len(listed) - shown:,} more"
    return text


def counted_note(what: str, names: Collection[str], advice: str = "") -> list[str]:
    """A list of one note, which counts `names` and shows a few. Without names, the list is empty."""
    return [f"{what} ({len(names):,}): {some(names)}. {advice}".strip()] if names else []


def _parts(name: str) -> tuple[str, ...]:
    """A video's name as its folders and its stem, in one spelling for all systems."""
    # macOS stores accents in file names as separate marks, and Windows writes its paths with backslashes.
    path = without_extension(unicodedata.normalize("NFC", name)).replace("\\", "/")
    return tuple(path.removeprefix("./").split("/")[-_DEEPEST:])


_NameAndId = tuple[str, str]


class IdIndex:
    """Ids by the last parts of their names, so that a lookup costs the same however many share a file name."""

    def __init__(self, known: Mapping[str, Sequence[str]]) -> None:
        self._by_ending: dict[tuple[str, ...], list[_NameAndId]] = defaultdict(list)
        self._by_whole_name: dict[tuple[str, ...], list[_NameAndId]] = defaultdict(list)
        for key, names in known.items():
            for name in names:
                parts = _parts(name)
                self._by_whole_name[parts].append((name, key))
                for start in range(len(parts)):
                    self._by_ending[parts[start:]].append((name, key))

    def closest(self, name: str) -> list[str]:
        """The ids whose names agree furthest with `name`, among those whose folders do not contradict it."""
        parts = _parts(name)
        extension = name.removeprefix(without_extension(name))
        candidates = _with_extension(self._by_whole_name.get(parts, []), extension) or self._overlapping(parts)
        if extension:
            if not _with_extension(candidates, extension):
                # a.mov is a.mov.mp4 without its extension, sooner than it is a.mp4
                candidates = self._by_ending.get((*parts[:-1], parts[-1] + extension), candidates)
            candidates = _with_extension(candidates, extension) or candidates
            exact = [(other, key) for other, key in candidates if other == name]  # a.mp4 beside a.MP4
            candidates = exact or candidates
        return sorted({key for _, key in candidates})

    def _overlapping(self, parts: tuple[str, ...]) -> list[_NameAndId]:
        """The names that end in `parts`, or else the longest that `parts` ends in."""
        if parts in self._by_ending:
            return self._by_ending[parts]
        for start in range(1, len(parts)):
            if parts[start:] in self._by_whole_name:
                return self._by_whole_name[parts[start:]]
        return []


def _with_extension(candidates: list[_NameAndId], extension: str) -> list[_NameAndId]:
    """The candidates whose names end in `extension`, in either case. An empty extension fits none."""
    if not extension:
        return []
    return [(name, key) for name, key in candidates if name.lower().endswith(extension.lower())]


def require_aligned(wanted: Collection[str], known: Collection[str], matches: Mapping[str, Sequence[str]]) -> None:
    """Refuse numbered ids of which one has no match, and which would all have one if they counted from 0 or from 1."""
    if len(wanted) < 3 or sum(not matches[name] for name in wanted) != 1:
        return
    wanted_numbers = {int(number) for number in _by_number(wanted)}
    known_numbers = {int(number) for number in _by_number(known)}
    if len(wanted_numbers) != len(wanted):
        return
    for shift in (-1, 1):
        if {number + shift for number in wanted_numbers} <= known_numbers:
            raise _one_apart_error(wanted, known)


def _one_apart_error(wanted: Iterable[str], known: Iterable[str]) -> InputError:
    in_order = sorted(known, key=lambda name: (len(name), name))
    return InputError(
        f"The ids {some(wanted)} seem to be numbered one apart from {some(in_order)}: "
        "one side may count from 0 and the other from 1. Use the same ids on both sides."
    )


def _match_numbers(wanted_ids: Iterable[str], known_ids: Iterable[str]) -> dict[str, list[str]]:
    """Pair bare numbers with prefixed ones, in either direction. `7` is not `007`, and `vid7` is not `video7`."""
    wanted = _by_number(wanted_ids)
    known = _by_number(known_ids)
    matches = {}
    for number in wanted.keys() & known.keys():
        for key in wanted[number]:
            matches[key] = sorted(other for other in known[number] if _is_bare_number(other) != _is_bare_number(key))
    # Copies of MSVD count from 0 or from 1: matching those by number would pair each clip with its neighbour.
    if 1 < sum(map(bool, matches.values())) < len(wanted):
        for shift in (-1, 1):
            if all(str(int(number) + shift) in known for number in wanted):
                raise _one_apart_error(chain(*wanted.values()), chain(*known.values()))
    return matches


def _by_number(names: Iterable[str]) -> dict[str, list[str]]:
    """The names that are a number, bare or after a word, grouped by its digits."""
    numbered = defaultdict(list)
    for name in names:
        if match := _NUMBERED.fullmatch(_parts(name)[-1]):
            numbered[match[1]].append(name)
    return dict(numbered)


def _is_bare_number(name: str) -> bool:
    return _parts(name)[-1].isdigit()
