"""CSV or TSV with a header row, as scripts and spreadsheets write it."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass, replace

from data.captions.fields import MAX_CAPTION_CHARACTERS, Columns, find_columns
from data.captions.records import Contents, Mention
from data.captions.source import Source
from data.errors import InputError

_TITLE_LINES = 20  # how far down the header may be


@dataclass(frozen=True)
class Table:
    source: Source
    delimiter: str
    header_line: int
    header: tuple[str, ...]

    @property
    def columns(self) -> Columns:
        return find_columns(self.header)

    def records(self) -> Iterator[tuple[list[str], str]]:
        """The cells of each row below the header, as many as the header has, and where the row is."""
        width = len(self.header)
        for number, cells in self._numbered_rows():
            where, cells = f"{self.source.path}, line {number}", [cell.strip() for cell in cells]
            if any(cells[width:]):
                raise InputError(
                    f"{where}: {len(cells)} cells, but the header names {width}. "
                    f"Put a caption that holds {self.delimiter!r} in quotation marks, and give every column a name."
                )
            is_comment = bool(cells) and cells[0].startswith("# ")
            if any(cells) and not is_comment and tuple(cells[:width]) != self.header:
                yield (cells + [""] * width)[:width], where

    def _numbered_rows(self) -> Iterator[tuple[int, list[str]]]:
        body = "".join(self.source.text.split("\n", self.header_line)[self.header_line :])
        reader = csv.reader(io.StringIO(body), delimiter=self.delimiter, skipinitialspace=True, strict=True)
        number = self.header_line + 1
        try:
            for cells in reader:
                yield number, cells
                number = self.header_line + reader.line_num + 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise InputError(
                    f"{self.source.path}, line {number}: a cell is far over the limit of {MAX_CAPTION_CHARACTERS:,} "
                    "characters for a caption. Shorten it, or look there for a quotation mark that is not closed."
                ) from None
            raise InputError(
                f"{self.source.path}, line {number}: a quotation mark is not closed, or text follows it ({error}). "
                'Put the whole caption in quotation marks, and double those inside it: "say ""hi""".'
            ) from None


def find_table(source: Source) -> Table | None:
    """The first line that names a video column and a caption or split column is the header."""
    for number, line in enumerate(source.text.split("\n", _TITLE_LINES)[:_TITLE_LINES], start=1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            header = [cell.strip() for cell in cells]
            while header and not header[-1]:
                header.pop()
            columns = find_columns(tuple(header))
            if columns.videos and (columns.captions or columns.split is not None):
                return Table(source, delimiter, number, tuple(header))
    return None


def read(source: Source) -> Contents | None:
    if (table := find_table(source)) is None:
        return None
    columns = table.columns
    rows = [_without_spare_cells(columns.read(cells, where)) for cells, where in table.records()]
    if "vid_key" in table.header:  # the column that marks MSR-VTT's 1,000-clip test list
        rows = [replace(row, split=row.split or "test") for row in rows]
    return Contents("table", rows)


def _without_spare_cells(row: Mention) -> Mention:
    """With columns caption1, caption2, ..., a video need not fill them all."""
    return replace(row, captions=tuple(filter(None, row.captions)) or ("",)) if len(row.captions) > 1 else row
