"""How many of a stored clip's frames did not decode, kept so that every later run can say so."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from data.atomic import write_text
from data.ids import some

FOLDER = "damage/v1"


def record_damage(cache: Path, key: str, frames: int) -> None:
    write_text(cache / FOLDER / key, str(frames))


def recorded_damage(cache: Path, keys: Iterable[str]) -> dict[str, int]:
    counts = {}
    for key in {path.name for path in (cache / FOLDER).glob("*")}.intersection(keys):
        with suppress(OSError, ValueError):
            counts[key] = int((cache / FOLDER / key).read_text())
    return counts


def damage_note(frames: Mapping[str, int]) -> list[str]:
    """`frames` is by the name of each clip."""
    if not (frames := {name: count for name, count in frames.items() if count}):
        return []
    return [
        f"{sum(frames.values()):,} damaged frames cannot be decoded, and earlier ones stand in for them: "
        f"{some(f'{name} ({count:,})' for name, count in frames.items())}."
    ]
