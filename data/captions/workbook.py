"""A spreadsheet's sheets, each as the CSV that it would be saved as."""

import csv
import io
import zipfile
from contextlib import suppress
from datetime import time, timedelta
from pathlib import Path

from reelcap.data.captions.caption_file import require_size
from reelcap.data.errors import InputError

SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}


def sheets_of(path: Path) -> tuple[dict[str, str], bool]:
    """Those that are not empty, by name; and whether it has cells with times, which are all whole minutes."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        require_size(path, path.stat().st_size)
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            require_size(path, sum(member.file_size for member in archive.infolist()))
        with CalamineWorkbook.from_path(path) as book:
            sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except (OSError, CalamineError) as error:
        raise InputError(f"{path}: cannot be read as a spreadsheet ({error}). Save it again, or as CSV.") from None
    texts = {}
    for name, rows in sheets.items():
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_text, row) for row in rows)
        texts[name] = text.getvalue()
    cells = (cell for rows in sheets.values() for row in rows for cell in row)
    seconds = [
        cell.seconds % 60 if isinstance(cell, timedelta) else cell.second
        for cell in cells
        if isinstance(cell, time | timedelta)
    ]
    return {name: text for name, text in texts.items() if text.strip(',"\n ')}, bool(seconds) and not any(seconds)


def _text(value: object) -> str:
    """A spreadsheet keeps every number as a float. A line break would put its row on two lines."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    return str(value).removesuffix(".0") if isinstance(value, float) else " ".join(str(value).splitlines())
