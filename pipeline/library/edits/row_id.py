"""The last cell of each row of captions.csv, which says what clip the row is, and what it held when it was written."""

import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from reelcap.data.captions.forms.library_table import COLUMNS, ROW_ID
from reelcap.data.captions.values import one_line
from reelcap.data.spans import Span
from reelcap.pipeline.library.tables import TEXT_COLUMNS

_KEYS = dict(zip(COLUMNS, "vbecsmru", strict=True))
_NOT_TEXT = set(COLUMNS) - set(TEXT_COLUMNS)
"""A spreadsheet may respell numbers and marks, so an id says only whether those were written."""


@dataclass(frozen=True)
class RowId:
    video: str
    """The video's id in the library's record."""
    span: Span
    revision: int
    cells: Mapping[str, str]
    """The fingerprint of each cell that was written, by its column's key. A capital key marks a corrected cell."""

    @classmethod
    def of(cls, video: str, span: Span, texts: Mapping[str, str], corrected: Collection[str]) -> "RowId":
        """At revision 0. `corrected` are the columns that hold a person's text."""
        cells = {}
        for column, text in texts.items():
            key = _key(column).upper() if column in corrected else _key(column)
            cells[key] = "" if column in _NOT_TEXT else fingerprint(text)
        return cls(video, (round(span[0], 3), round(span[1], 3)), 0, cells)

    @classmethod
    def parse(cls, cell: str) -> "RowId | None":
        if not (found := ROW_ID.fullmatch(cell)):
            return None
        video, start, end, revision, cells = found.groups()
        pairs = (one.partition("-") for one in cells.split("_")[1:])
        return cls(video, (float(start), float(end)), int(revision), {key: value for key, _, value in pairs})

    def __str__(self) -> str:
        cells = "".join(f"_{key}-{value}" if value else f"_{key}" for key, value in self.cells.items())
        return f"v{self.video}_{self.span[0]}_{self.span[1]}_{self.revision}{cells}"

    def has(self, column: str) -> bool:
        return _key(column) in self.cells or self.was_corrected(column)

    def was_corrected(self, column: str) -> bool:
        return _key(column).upper() in self.cells

    def written(self, column: str) -> str:
        """The fingerprint of a cell's text."""
        return self.cells.get(_key(column)) or self.cells.get(_key(column).upper()) or fingerprint("")


def fingerprint(text: str) -> str:
    """A short hash. Beyond ASCII, it is followed by what `has_lost_letters` needs."""
    text = one_line(text)
    if text.isascii():
        return _hash(text)
    return f"{_hash(text)}.{_hash(_safe_part(text))}.{_count_beyond_ascii(text)}.{text.count('?')}"


def has_lost_letters(text: str, written: str) -> bool:
    """Whether `text` is what a code page makes of the text whose fingerprint is `written`: "?" for letters it lacks."""
    if written.count(".") != 3:
        return False
    text = one_line(text)
    _, safe_hash, beyond_ascii, question_marks = written.split(".")
    lost = int(beyond_ascii) - _count_beyond_ascii(text)
    gained = text.count("?") - int(question_marks)
    return 0 < lost <= gained and _hash(_safe_part(text)) == safe_hash


def _key(column: str) -> str:
    return _KEYS.get(column) or f"x{_hash(column)[:5]}"


def _hash(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


def _safe_part(text: str) -> str:
    return text.encode("ascii", "ignore").decode().replace("?", "")


def _count_beyond_ascii(text: str) -> int:
    return len(text) - len(text.encode("ascii", "ignore"))
