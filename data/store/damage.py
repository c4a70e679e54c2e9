"""What is remembered of faulty videos, so that later runs can say it without decoding: damaged frames and refusals."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from reelcap.data.atomic import write_text
from reelcap.data.ids import some

FOLDER = "damage/v1"
REFUSALS = "refusals/v1"  # a new version whenever a file that was refused might now be read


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


class Refusals:
    """Files already found unusable, by their keys."""

    def __init__(self, cache: Path) -> None:
        self._folder = cache / REFUSALS

    @cached_property
    def _reasons(self) -> dict[str, Path]:
        return {path.stem: path for path in self._folder.glob("*.txt")}

    def reason(self, key: str) -> str:
        """Empty if the file has not been refused."""
        return self._reasons[key].read_text("utf-8", "replace") if key in self._reasons else ""

    def add(self, key: str, reason: str) -> None:
        write_text(self._folder / f"{key}.txt", reason)
