"""A caption file's text, and the views of it that the forms share."""

import functools
import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelcap.data.errors import InputError
from reelcap.data.settings import DataSettings

MAX_FILE_MB = 256  # ten times MSR-VTT's
_BETWEEN_VALUES = re.compile(r"(?:\s+|(?://|#|```).*|/\*(?s:.*?)\*/)*+")
"""What people leave around JSON: space, comments, and the lines of a Markdown fence."""
_START_OF_JSON = re.compile(_BETWEEN_VALUES.pattern + r'(\{|\[\s*([\[\]{"]|$))')


@dataclass(frozen=True)
class CaptionFile:
    """A caption file's text, with its path for messages and the settings by which it is read."""

    path: Path
    text: str
    settings: DataSettings

    @functools.cached_property
    def lines(self) -> list[tuple[int, str]]:
        """Numbered lines, without blank ones and comments. `#NAME?` is no comment but an id that Excel spoiled."""
        numbered = enumerate((line.strip() for line in self.text.split("\n")), start=1)
        return [(number, line) for number, line in numbered if line and not re.match(r"#(?!NAME\?)", line)]

    @functools.cached_property
    def json(self) -> Any:
        """The JSON value, a list of them for JSON Lines, or None for other text. Numbers are read as text."""
        if not _START_OF_JSON.match(self.text):
            return None
        decoder = json.JSONDecoder(
            parse_int=str,
            parse_float=lambda number: number.removesuffix(".0"),  # pandas writes a column with gaps as floats,
            parse_constant=lambda _: None,  # and the gaps as NaN
            object_pairs_hook=self._without_repeated_keys,
        )
        start_of_value = re.compile(_BETWEEN_VALUES.pattern + r"(?=\S)")
        values = []
        end = 0
        try:
            while start := start_of_value.match(self.text, end):
                value, end = decoder.raw_decode(self.text, start.end())
                values.append(value)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{self.path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
                "Mend it there, or copy the file again if it was cut short."
            ) from None
        except RecursionError:
            raise InputError(f"{self.path}: this JSON is nested too deeply to be a caption file.") from None
        return values[0] if len(values) == 1 else values

    def _without_repeated_keys(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        if len(members) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(f"{self.path}: the key {key!r} appears twice in one object. Give it once, with a list.")
        return members


def require_size(path: Path, size_bytes: int) -> None:
    if size_bytes / 1e6 > MAX_FILE_MB:
        raise InputError(
            f"{path}: {size_bytes / 1e6:,.0f} MB is over the limit of {MAX_FILE_MB} MB for a caption file. "
            "Divide it, and give all the parts."
        )


def read_text(path: Path) -> str:
    try:
        require_size(path, path.stat().st_size)
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Give the path of a caption file.") from None
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise InputError(f'{path}: not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as "CSV UTF-8").')
    return text
