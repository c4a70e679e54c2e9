"""Whether a file among the references is really another system's predictions."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from data.datasets.annotations import read_annotations
from data.datasets.entries import Entry, names_of
from data.errors import InputError
from data.ids import match_ids
from data.settings import DataSettings


def second_system_notes(predictions: Path, references: Sequence[Path], settings: DataSettings) -> list[str]:
    """Such a file has one caption a clip, for clips that the other files also have."""
    single: dict[Path, dict[str, Entry]] = {}
    for path in references if len(references) > 1 else [path for path in references if "predictions" in path.stem]:
        with suppress(InputError):
            entries = read_annotations([path], DataSettings(spans=settings.spans)).entries
            if all(len(entry.captions) == 1 for entry in entries.values()):
                single[path] = entries
    rest = [path for path in references if path not in single]
    if not rest and len(single) > 1:  # each person's captions may have a file, so this is less sure
        first, *others = single.values()
        if not any(_overlap(first, other) for other in others):
            return []
        return ["Each file of references has one caption a clip. If one is a second system's, use `reelcap compare`."]
    covered: dict[str, Entry] = {}
    with suppress(InputError):  # the rest may be only lists
        covered = read_annotations(rest, settings).entries if single and rest else {}
    return [
        f"{path} looks like a second system's predictions, and was taken for references. To compare the two, run: "
        f"reelcap compare {predictions} {path} --references {' '.join(map(str, rest)) or 'FILE'}"
        for path, entries in single.items()
        if not rest or _overlap(entries, covered)
    ]


def _overlap(ours: dict[str, Entry], theirs: dict[str, Entry]) -> bool:
    return any(match_ids(names_of(ours), names_of(theirs)).values())
