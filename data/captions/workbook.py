"""A spreadsheet's sheets, each as the CSV that it would be saved as."""

import csv
import io
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from datetime import time, timedelta
from pathlib import Path
from typing import NamedTuple

from reelcap.data.captions.caption_file import require_size
from reelcap.data.errors import InputError

SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}


class Workbook(NamedTuple):
    sheets: dict[str, str]
    """The CSV text of each sheet that is not empty, by its name."""
    only_whole_minutes: bool
    """Whether it has cells that hold times, and none of them has seconds."""


def read_workbook(path: Path) -> Workbook:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        require_size(path, path.stat().st_size)
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            require_size(path, sum(member.file_size for member in archive.infolist()))
        with CalamineWorkbook.from_path(path) as book:
            sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except (OSError, CalamineError) as error:
        raise InputError(f"{path}: cannot be read as a spreadsheet ({error}). Save it again, or as CSV.") from None
    texts = {name: _as_csv(rows) for name, rows in sheets.items()}
    filled = {name: text for name, text in texts.items() if text.strip(',"\n ')}
    cells = (cell for rows in sheets.values() for row in rows for cell in row)
    return Workbook(filled, _only_whole_minutes(cells))


def _as_csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell_text, row) for row in rows)
    return text.getvalue()


def _cell_text(value: object) -> str:
    """A cell on one line. Whole numbers lose the `.0` that they have because a spreadsheet keeps all as floats."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return " ".join(str(value).splitlines())


def _only_whole_minutes(cells: Iterable[object]) -> bool:
    times = (cell for cell in cells if isinstance(cell, time | timedelta))
    seconds = {cell.seconds % 60 if isinstance(cell, timedelta) else cell.second for cell in times}
    return seconds == {0}
