"""When two spellings name the same video: `a`, `a.mp4`, `clips/a.mp4`; `7010` and `video7010`."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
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
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and f"{dot}{suffix}".lower() in VIDEO_SUFFIXES else name


def distinct_names(choices: Mapping[Key, tuple[str, str]], fold: Callable[[str], str] = str) -> dict[Key, str]:
    """Each one's short name, or its long one where the short one is anybody else's. The long names must differ.

    Names are compared after `fold`.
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

    Both map an id to all of its names. A wanted id's names are tried in turn.
    """
    index = IdIndex(known)
    found = {key: next(filter(None, map(index.closest, names)), []) for key, names in wanted.items()}
    if not by_number:
        return found
    taken = {match for matches in found.values() for match in matches}
    return found | _match_numbers([key for key in wanted if not found[key]], known.keys() - taken)


def some(names: Iterable[str], shown: int = 3) -> str:
    """A few names for a message."""
    listed = list(names)
    return ", ".join(listed[:shown]) + (f" and {len(listed) - shown:,} more" if len(listed) > shown else "")


def counted_note(what: str, names: Collection[str], advice: str = "") -> list[str]:
    """A note that counts these and names a few, if there are any."""
    return [f"{what} ({len(names):,}): {some(names)}. {advice}".strip()] if names else []


def _parts(name: str) -> tuple[str, ...]:
    # macOS stores accents in file names as separate marks, and Windows writes its paths with backslashes.
    path = without_extension(unicodedata.normalize("NFC", name)).replace("\\", "/")
    return tuple(path.removeprefix("./").split("/")[-_DEEPEST:])


class IdIndex:
    """Names by their last parts, so that a lookup costs the same however many share a file name."""

    def __init__(self, known: Mapping[str, Sequence[str]]) -> None:
        self._ending: dict[tuple[str, ...], list[tuple[str, str]]] = defaultdict(list)
        self._whole: dict[tuple[str, ...], list[tuple[str, str]]] = defaultdict(list)
        for key, names in known.items():
            for name in names:
                self._whole[parts := _parts(name)].append((name, key))
                for start in range(len(parts)):
                    self._ending[parts[start:]].append((name, key))

    def closest(self, name: str) -> list[str]:
        """Of those whose folders do not contradict `name`, the ones that agree with it furthest."""
        parts, extension = _parts(name), name.removeprefix(without_extension(name)).lower()

        def alike(candidates: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
            return [pair for pair in candidates if extension and pair[0].lower().endswith(extension)]

        shorter = (self._whole.get(parts[start:]) for start in range(1, len(parts)))
        found = alike(self._whole.get(parts, ())) or self._ending.get(parts) or next(filter(None, shorter), [])
        if extension and not alike(found):  # a.mov is a.mov.mp4 without its extension, sooner than it is a.mp4
            found = self._ending.get((*parts[:-1], parts[-1] + name[-len(extension) :])) or found
        found = alike(found) or found
        exact = [pair for pair in found if extension and pair[0] == name]  # a.mp4 beside a.MP4
        return sorted({key for _, key in exact or found})


def require_aligned(ours: Collection[str], theirs: Collection[str], matches: Mapping[str, Sequence[str]]) -> None:
    """Refuse numbered ids of which one has no match, and which would all have one if they counted from 0 or from 1."""
    if len(ours) < 3 or sum(not matches[name] for name in ours) != 1:
        return
    numbers, known = ({int(number) for number in _by_number(names)} for names in (ours, theirs))
    if len(numbers) == len(ours) and any({number + shift for number in numbers} <= known for shift in (-1, 1)):
        raise _one_apart(ours, theirs)


def _one_apart(ours: Iterable[str], theirs: Iterable[str]) -> InputError:
    in_order = sorted(theirs, key=lambda name: (len(name), name))
    return InputError(
        f"The ids {some(ours)} seem to be numbered one apart from {some(in_order)}: "
        "one side may count from 0 and the other from 1. Use the same ids on both sides."
    )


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
            raise _one_apart(*([key for keys in side.values() for key in keys] for side in (ours, theirs)))
    return found


def _by_number(names: Iterable[str]) -> dict[str, list[str]]:
    numbered = defaultdict(list)
    for name in names:
        if match := _NUMBERED.fullmatch(_parts(name)[-1]):
            numbered[match[1]].append(name)
    return dict(numbered)


def _is_bare(name: str) -> bool:
    return _parts(name)[-1].isdigit()
