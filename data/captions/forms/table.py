"""CSV or TSV, as scripts and spreadsheets write it."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Literal

from reelcap.data.captions.caption_file import CaptionFile
from reelcap.data.captions.fields import Columns, find_columns, plain_name
from reelcap.data.captions.hints import holds_sentences, missing_field
from reelcap.data.captions.reader import Reader
from reelcap.data.captions.records import Contents
from reelcap.data.captions.values import MAX_CAPTION_CHARACTERS, listed_in, split_in_path
from reelcap.data.errors import InputError
from reelcap.data.settings import DataSettings
from reelcap.data.text.cells import unguarded

_TITLE_LINES = 20  # how far down the header may be
_DELIMITERS = ",;\t|"
_SAMPLE = 100
_CHARADES = {"id", "subject", "scene", "descriptions"}


@dataclass(frozen=True)
class Table:
    """A caption file, read with one separator and one line as its header."""

    file: CaptionFile
    delimiter: str
    header_line: int
    """0 if it has none; the header is then the columns' numbers."""
    header: tuple[str, ...]

    @property
    def columns(self) -> Columns:
        return find_columns(self.header, self.file.settings)

    @property
    def names(self) -> list[str]:
        """The header's names in lower case, with no punctuation."""
        return list(map(plain_name, self.header))

    def without_header(self, width: int) -> "Table":
        """This table with every line as a row, and its `width` columns named 1, 2, and so on."""
        return replace(self, header_line=0, header=tuple(str(number + 1) for number in range(width)))

    def where(self, line: int) -> str:
        return f"{self.file.path}, line {line}"

    def sample(self) -> dict[str, object]:
        """The first row as a record, with empty cells if there is no row."""
        _, cells = next(self.rows(), (0, [""] * len(self.header)))
        return dict(zip(self.header, cells, strict=True))

    def rows(self) -> Iterator[tuple[int, list]]:
        """Each row's line number, and as many cells as the header has. Comments and repeated headers are skipped."""
        header = list(self.header)
        width = len(header)
        may_be_guarded = "'" in self.file.text  # an apostrophe keeps a spreadsheet from running a cell as a formula
        for number, written in self.numbered_rows():
            cells = list(map(str.strip, written))
            if len(cells) != width:
                if any(cells[width:]):
                    raise InputError(
                        f"{self.where(number)}: {len(cells)} cells, but the header names {width}. Put a caption that "
                        f"holds {self.delimiter!r} in quotation marks, and give every column a name."
                    )
                cells = (cells + [""] * width)[:width]
            if not any(cells) or cells[0].startswith(("# ", "```")) or cells == header:
                continue
            if may_be_guarded:
                cells = [unguarded(cell) if cell[:1] == "'" else cell for cell in cells]
            yield number, cells

    def numbered_rows(self) -> Iterator[tuple[int, list[str]]]:
        """The first line and the cells of each row below the header, as they were saved."""
        body = "".join(self.file.text.split("\n", self.header_line)[self.header_line :])
        # Tab-separated files without a header come from scripts, which leave quotation marks as they are.
        is_quoted = bool(self.header_line) or self.delimiter != "\t" or '""' in body
        quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
        reader = csv.reader(
            io.StringIO(body), delimiter=self.delimiter, skipinitialspace=True, strict=True, quoting=quoting
        )
        number = self.header_line + 1
        try:
            for cells in reader:
                yield number, cells
                number = self.header_line + reader.line_num + 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise InputError(
                    f"{self.where(number)}: a cell is far over the limit of {MAX_CAPTION_CHARACTERS:,} "
                    "characters for a caption. Shorten it, or look there for a quotation mark that is not closed."
                ) from None
            raise InputError(
                f"{self.where(number)}: a quotation mark is not closed, or text follows it ({error}). "
                'Put the whole caption in quotation marks, and double those inside it: "say ""hi""".'
            ) from None


def _candidates(file: CaptionFile) -> Iterator[Table]:
    """A table for each of the file's first lines as the header, with each separator."""
    for number, line in enumerate(file.text.split("\n", _TITLE_LINES)[:_TITLE_LINES], start=1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            header = [cell.strip() for cell in cells]
            while header and not header[-1]:
                header.pop()
            if header:
                yield Table(file, delimiter, number, tuple(header))


def find_table(file: CaptionFile) -> Table | None:
    """The table whose header is the first line that names a video column and a caption or split column, or None."""
    usable = [
        table
        for table in _candidates(file)
        if table.columns.videos and (table.columns.captions or table.columns.split is not None)
    ]
    if not usable:
        return None
    if file.settings.video_field.isdecimal() and file.settings.caption_field.isdecimal():
        return _table_for_numbered_columns(usable)
    return usable[0]


def _table_for_numbered_columns(candidates: list[Table]) -> Table:
    """Choose a table when the user gave both columns by number, so that any line could be the header.

    The separator is a tab if that will do, and else the one that gives most columns.
    """
    best = min(candidates, key=lambda table: (table.delimiter != "\t", -len(table.header), table.header_line))
    tables = [table for table in candidates if table.delimiter == best.delimiter]
    if _has_usual_names(tables[0]):
        return tables[0]
    return tables[0].without_header(max(len(table.header) for table in tables))


def read(file: CaptionFile) -> Contents | None:
    """Read a table of videos with their captions or splits, or return None for another form."""
    table = find_table(file)
    if table is None:
        return None
    if not table.columns.captions and holds_sentences(table.sample()):
        raise missing_field(table.sample(), file.settings, str(file.path), video=False)
    reader = Reader(file.path, file.settings)
    is_test_list = "vid_key" in table.header  # the column that marks MSR-VTT's 1,000-clip test list
    reader.rows(table.header, _rows_with_lists(table), table.where, "test" if is_test_list else None)
    return replace(reader.contents("table"), lists_a_split=is_test_list)


def read_without_captions(file: CaptionFile) -> Contents | None:
    """Read a table of a split's videos, as a challenge lists its test clips. Any other table is refused here."""
    table = max(_candidates(file), key=_likeness_to_a_header, default=None)
    if table is None or len(table.header) < 2:
        return None
    header_as_record = dict(zip(table.header, table.header, strict=True))
    if not _has_usual_names(table) and holds_sentences(header_as_record):
        table = table.without_header(len(table.header))
    sample = table.sample()
    split = split_in_path(file.path)
    if not table.columns.videos or not split or holds_sentences(sample):
        raise missing_field(sample, file.settings, str(file.path), video=not table.columns.videos)
    reader = Reader(file.path, file.settings)
    reader.rows(table.header, _rows_with_lists(table), table.where, split)
    return reader.contents("split list")


def _has_usual_names(table: Table) -> bool:
    """Whether the header has a usual name for the video or the caption, whatever the settings say."""
    columns = find_columns(table.header, DataSettings())
    return bool(columns.videos or columns.captions)


def _likeness_to_a_header(table: Table) -> tuple[bool, bool, int]:
    """A rank for a candidate's header: usual names count most, then tabs, then the number of columns."""
    has_columns = len(table.header) > 1
    return has_columns and _has_usual_names(table), has_columns and table.delimiter == "\t", len(table.header)


def _rows_with_lists(table: Table) -> Iterator[tuple[int, list]]:
    """The table's rows, with the lists that were written into its cells read as lists.

    A column holds lists if most of its first cells do. Elsewhere a bracket or a semicolon is text.
    """
    columns = table.columns
    rows = table.rows()
    first_rows = list(islice(rows, _SAMPLE))
    list_columns = [
        position
        for position in {*columns.videos[:1], *columns.captions, *columns.pairs, columns.start, columns.end}
        if position is not None and _are_mostly_lists([cells[position] for _, cells in first_rows])
    ]
    semicolon_columns = []
    if _CHARADES.issubset(table.names):
        semicolon_columns = [position for position in columns.captions if table.names[position] == "descriptions"]
    for number, cells in chain(first_rows, rows):
        for position in list_columns:
            if (items := listed_in(cells[position])) is not None:
                cells[position] = items or ""
        for position in semicolon_columns:
            cells[position] = [part for part in cells[position].split(";") if part.strip()] or ""
        yield number, cells


def _are_mostly_lists(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return 2 * sum(listed_in(cell) is not None for cell in filled) > len(filled)
