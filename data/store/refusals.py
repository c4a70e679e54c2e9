"""Files already found unusable, by their keys, so that a repeated run needs neither decoders nor weights to say so."""

from functools import cached_property
from pathlib import Path

from data.atomic import write_text

FOLDER = "refusals/v1"  # a new version whenever a file that was refused might now be read


class Refusals:
    def __init__(self, cache: Path) -> None:
        self._folder = cache / FOLDER

    @cached_property
    def _reasons(self) -> dict[str, Path]:
        return {path.stem: path for path in self._folder.glob("*.txt")}

    def reason(self, key: str) -> str:
        """Empty if the file has not been refused."""
        return self._reasons[key].read_text("utf-8", "replace") if key in self._reasons else ""

    def add(self, key: str, reason: str) -> None:
        write_text(self._folder / f"{key}.txt", reason)
