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
    """The number of damaged frames for each of these keys that has any on record."""
    counts = {}
    for key in {path.name for path in (cache / FOLDER).glob("*")}.intersection(keys):
        with suppress(OSError, ValueError):
            counts[key] = int((cache / FOLDER / key).read_text())
    return counts


def damage_note(frames_by_clip: Mapping[str, int]) -> list[str]:
    """A note that counts the clips' damaged frames, if they have any."""
    damaged = [f"{name} ({count:,})" for name, count in frames_by_clip.items() if count]
    if not damaged:
        return []
    total = sum(frames_by_clip.values())
    return [f"{total:,} damaged frames cannot be decoded, and earlier ones stand in for them: {some(damaged)}."]


class Refusals:
    """Files already found unusable, by their keys."""

    def __init__(self, cache: Path) -> None:
        self._folder = cache / REFUSALS

    @cached_property
    def _reasons(self) -> dict[str, Path]:
        return {path.stem: path for path in self._folder.glob("*.txt")}

    def reason(self, key: str) -> str:
        """Why the file was refused. Empty if it has not been."""
        return self._reasons[key].read_text("utf-8", "replace") if key in self._reasons else ""

    def add(self, key: str, reason: str) -> None:
        write_text(self._folder / f"{key}.txt", reason)
