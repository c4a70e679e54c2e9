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
    source: CaptionFile
    delimiter: str
    header_line: int
    """0 if it has none; the header is then the columns' numbers."""
    header: tuple[str, ...]

    @property
    def columns(self) -> Columns:
        return find_columns(self.header, self.source.settings)

    @property
    def names(self) -> list[str]:
        return list(map(plain_name, self.header))

    def without_header(self, width: int) -> "Table":
        return replace(self, header_line=0, header=tuple(str(number + 1) for number in range(width)))

    def where(self, line: int) -> str:
        return f"{self.source.path}, line {line}"

    def sample(self) -> dict[str, object]:
        return dict(zip(self.header, next((cells for _, cells in self.rows()), [""] * len(self.header)), strict=True))

    def rows(self) -> Iterator[tuple[int, list]]:
        """The line of each row below the header, and as many cells as the header has."""
        width, header, guarded = len(self.header), list(self.header), "'" in self.source.text
        for number, written in self.numbered_rows():
            cells = list(map(str.strip, written))
            if len(cells) != width:
                if any(cells[width:]):
                    raise InputError(
                        f"{self.where(number)}: {len(cells)} cells, but the header names {width}. Put a caption that "
                        f"holds {self.delimiter!r} in quotation marks, and give every column a name."
                    )
                cells = (cells + [""] * width)[:width]
            if any(cells) and not cells[0].startswith("# ") and cells != header:
                yield number, [unguarded(cell) if cell[:1] == "'" else cell for cell in cells] if guarded else cells

    def numbered_rows(self) -> Iterator[tuple[int, list[str]]]:
        """The first line and the cells of each row below the header, as they were saved."""
        body = "".join(self.source.text.split("\n", self.header_line)[self.header_line :])
        # Tab-separated files without a header come from scripts, which leave quotation marks as they are.
        strict = bool(self.header_line) or self.delimiter != "\t" or '""' in body
        quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if strict else csv.QUOTE_NONE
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


def _candidates(source: CaptionFile) -> Iterator[Table]:
    """Each of the first lines as a header, by each separator."""
    for number, line in enumerate(source.text.split("\n", _TITLE_LINES)[:_TITLE_LINES], start=1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            header = [cell.strip() for cell in cells]
            while header and not header[-1]:
                header.pop()
            if header:
                yield Table(source, delimiter, number, tuple(header))


def find_table(source: CaptionFile) -> Table | None:
    """The first line that names a video column and a caption or split column is the header."""
    settings = source.settings
    usable = [
        one
        for one in _candidates(source)
        if one.columns.videos and (one.columns.captions or one.columns.split is not None)
    ]
    numbered = [field for field in (settings.video_field, settings.caption_field) if field.isdecimal()]
    if len(numbered) < 2 or not usable:
        return next(iter(usable), None)
    # Any line has a first and a second column. The separator is a tab if that will do, else the commonest.
    table = min(usable, key=lambda one: (one.delimiter != "\t", -len(one.header), one.header_line))
    table = next(one for one in usable if one.delimiter == table.delimiter)
    named = find_columns(table.header, DataSettings())
    if named.videos or named.captions:
        return table
    width = max(len(one.header) for one in usable if one.delimiter == table.delimiter)
    return table.without_header(width)


def read(source: CaptionFile) -> Contents | None:
    if (table := find_table(source)) is None:
        return None
    if not table.columns.captions and holds_sentences(sample := table.sample()):
        raise missing_field(sample, source.settings, str(source.path), video=False)
    reader = Reader(source.path, source.settings)
    is_list = "vid_key" in table.header  # the column that marks MSR-VTT's 1,000-clip test list
    reader.rows(table.header, _with_lists(table), table.where, "test" if is_list else None)
    return replace(reader.contents("table"), lists_a_split=is_list)


def read_without_captions(source: CaptionFile) -> Contents | None:
    """A split's videos with more columns, as a challenge lists its test clips. Any other table is refused here."""
    table = max(_candidates(source), key=_likeness_to_a_header, default=None)
    if table is None or len(table.header) < 2:
        return None
    named = find_columns(table.header, DataSettings())
    if not (named.videos or named.captions) and holds_sentences(dict(zip(table.header, table.header, strict=True))):
        table = table.without_header(len(table.header))
    sample, split = table.sample(), split_in_path(source.path)
    if not table.columns.videos or not split or holds_sentences(sample):
        raise missing_field(sample, source.settings, str(source.path), video=not table.columns.videos)
    reader = Reader(source.path, source.settings)
    reader.rows(table.header, _with_lists(table), table.where, split)
    return reader.contents("split list")


def _likeness_to_a_header(table: Table) -> tuple[bool, bool, int]:
    named = find_columns(table.header, DataSettings())
    several = len(table.header) > 1
    return several and bool(named.videos or named.captions), table.delimiter == "\t" and several, len(table.header)


def _with_lists(table: Table) -> Iterator[tuple[int, list]]:
    """A column holds lists if most of its first cells do. Elsewhere a bracket or a semicolon is text."""
    columns, rows = table.columns, table.rows()
    first = list(islice(rows, _SAMPLE))
    lists = [
        at
        for at in {*columns.videos[:1], *columns.captions, *columns.pairs, columns.start, columns.end}
        if at is not None
        and 2 * sum(listed_in(cells[at]) is not None for _, cells in first) > sum(bool(cells[at]) for _, cells in first)
    ]
    joined = [at for at in columns.captions if table.names[at] == "descriptions" and _CHARADES.issubset(table.names)]
    for number, cells in chain(first, rows):
        for at in lists:
            cells[at] = cells[at] if (items := listed_in(cells[at])) is None else items or ""
        for at in joined:
            cells[at] = [part for part in cells[at].split(";") if part.strip()] or ""
        yield number, cells
