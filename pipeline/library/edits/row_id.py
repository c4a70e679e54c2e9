"""The last cell of each row of captions.csv, which says what clip the row is, and what it held when it was written."""

import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from reelcap.data.captions.forms.library_table import COLUMN_KEYS, COLUMNS, ROW_ID
from reelcap.data.captions.values import one_line
from reelcap.data.spans import Span
from reelcap.pipeline.library.tables import TEXT_COLUMNS

_NOT_TEXT = set(COLUMNS) - set(TEXT_COLUMNS)
"""A spreadsheet may respell numbers and marks, so an id says only whether those were written."""


@dataclass(frozen=True)
class RowId:
    video_id: str
    span: Span
    revision: int
    cells: Mapping[str, str]
    """The fingerprint of each cell's text, if it has one, by its column's key. A capital key marks a corrected cell."""

    @classmethod
    def of(cls, video_id: str, span: Span, texts: Mapping[str, str], corrected: Collection[str]) -> "RowId":
        """The id, at revision 0, of a row with these texts. `corrected` are the columns that hold a person's."""
        cells = {}
        for column, text in texts.items():
            key = _key(column).upper() if column in corrected else _key(column)
            cells[key] = fingerprint(text) if text and column not in _NOT_TEXT else ""
        return cls(video_id, (round(span[0], 3), round(span[1], 3)), 0, cells)

    @classmethod
    def parse(cls, text: str) -> "RowId | None":
        if not (match := ROW_ID.fullmatch(text)):
            return None
        video_id, start, end, revision, cells = match.groups()
        pairs = (cell.partition("-") for cell in cells.split("_")[1:])
        return cls(video_id, (float(start), float(end)), int(revision), {key: value for key, _, value in pairs})

    def __str__(self) -> str:
        cells = "".join(f"_{key}-{value}" if value else f"_{key}" for key, value in self.cells.items())
        return f"v{self.video_id}_{self.span[0]}_{self.span[1]}_{self.revision}{cells}"

    def has(self, column: str) -> bool:
        """Whether the row was written with a cell in this column."""
        return _key(column) in self.cells or self.was_corrected(column)

    def was_corrected(self, column: str) -> bool:
        return _key(column).upper() in self.cells

    def written(self, column: str) -> str:
        """The fingerprint of the text that was written in a column. A missing cell counts as empty."""
        key = _key(column).upper() if self.was_corrected(column) else _key(column)
        return self.cells.get(key) or EMPTY


def fingerprint(text: str) -> str:
    """A short hash of a text. Beyond ASCII, it is followed by what `has_lost_letters` needs."""
    text = one_line(text)
    if text.isascii():
        return _hash(text)
    return f"{_hash(text)}.{_hash(_safe_part(text))}.{_count_beyond_ascii(text)}.{text.count('?')}"


def has_lost_letters(text: str, original: str) -> bool:
    """Whether `text` is the text whose fingerprint is `original`, with "?" for the letters that a code page lacks."""
    if original.count(".") != 3:
        return False
    text = one_line(text)
    _, safe_hash, beyond_ascii, question_marks = original.split(".")
    lost = int(beyond_ascii) - _count_beyond_ascii(text)
    gained = text.count("?") - int(question_marks)
    return 0 < lost <= gained and _hash(_safe_part(text)) == safe_hash


def _key(column: str) -> str:
    return COLUMN_KEYS.get(column) or f"x{_hash(column)[:5]}"


def _hash(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


def _safe_part(text: str) -> str:
    """The characters that no code page changes or adds."""
    return text.encode("ascii", "ignore").decode().replace("?", "")


def _count_beyond_ascii(text: str) -> int:
    return len(text) - len(text.encode("ascii", "ignore"))


EMPTY = fingerprint("")
