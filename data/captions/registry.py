"""Recognise a caption file by its content."""

import math
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from reelcap.data.captions import paired_lists, parquet, sidecars, workbook
from reelcap.data.captions.caption_file import CaptionFile, read_text
from reelcap.data.captions.forms import (
    coco,
    json_by_video,
    json_records,
    library_table,
    lines,
    msrvtt,
    msvd,
    split_list,
    table,
)
from reelcap.data.captions.records import Contents
from reelcap.data.captions.values import split_named
from reelcap.data.errors import InputError
from reelcap.data.ids import some
from reelcap.data.settings import DataSettings

# Each reader returns None for a file that is not of its form. The more particular forms come first.
FORMS: tuple[Callable[[CaptionFile], Contents | None], ...] = (
    coco.read,
    msrvtt.read_videodatainfo,
    json_records.read,
    json_by_video.read,
    msvd.read_corpus,
    library_table.read,
    table.read,
    msvd.read_mapping,
    msrvtt.read_categories,
    split_list.read,
    lines.read,
    table.read_without_captions,
)
_UNPACK_COMMANDS = {
    ".tar": "mkdir -p clips && tar -xf {} -C clips",
    ".tgz": "mkdir -p clips && tar -xf {} -C clips",
    ".zip": "unzip {} -d clips",
    ".gz": "gunzip --keep {}",
}


def read_caption_files(paths: Sequence[Path], settings: DataSettings) -> dict[Path, Contents]:
    """The contents of each file in the order of `paths`, and then of any that were found beside them.

    Some can be read only together: paired lists, and subtitles in several languages.
    """
    sidecar_paths = dict.fromkeys(path for path in paths if not path.is_dir() and sidecars.is_sidecar(path))
    others = [path for path in paths if path not in sidecar_paths]
    pairs = paired_lists.find_pairs(others, partial(_is_readable, settings))

    files = sidecars.read_sidecars(list(sidecar_paths), settings)
    files |= {captions: paired_lists.read_pair(captions, videos, settings) for captions, videos in pairs.items()}
    files |= dict.fromkeys(pairs.values(), Contents("list of videos"))
    done = {*files, *(captions.parent for captions in pairs)}
    files |= {path: read_caption_file(path, settings) for path in others if path not in done}
    in_order = {path: files[path] for path in paths if path in files}
    return in_order | files


def read_caption_file(path: Path, settings: DataSettings) -> Contents:
    """The contents of a caption file of any form, or of a folder that has one for each video."""
    if path.is_dir():
        return sidecars.read_folder(path, settings)
    suffix = path.suffix.lower()
    if suffix in workbook.SUFFIXES:
        return _read_workbook(path, settings)
    if re.search(r"(?i)\.(parquet|parq|pq)(\.(gzip|gz|snappy|zstd))?$", path.name):
        return replace(_read_any_form(CaptionFile(path, parquet.as_json(path), settings)), form=parquet.FORM)
    if unpack := _UNPACK_COMMANDS.get(".tar" if ".tar." in path.name.lower() else suffix):
        raise InputError(
            f"{path}: an archive, and not a caption file. Unpack it with `{unpack.format(shlex.quote(str(path)))}`, "
            "and give what it held. A WebDataset's folder is both --captions and --videos."
        )
    text = read_text(path)
    if not text.strip():
        raise InputError(f"{path}: the file is empty.")
    return _read_any_form(CaptionFile(path, text, settings))


def _is_readable(settings: DataSettings, path: Path) -> bool:
    try:
        read_caption_file(path, settings)
    except InputError:
        return False
    return True


def _read_any_form(file: CaptionFile) -> Contents:
    for read in FORMS:
        if (contents := read(file)) is not None:
            return contents
    first_line = file.text.lstrip().partition("\n")[0]
    raise InputError(
        f"{file.path}: not a known form of caption file; it begins {first_line!r:.80}. "
        'A table needs a header row with columns named "video" and "caption".'
    )


def _read_workbook(path: Path, settings: DataSettings) -> Contents:
    """Read every sheet that has a table of captions. Among several, one called train, val or test is that split."""
    book = workbook.read_workbook(path)
    sheets = {name: CaptionFile(Path(f"{path} (sheet {name})"), text, settings) for name, text in book.sheets.items()}
    if not sheets:
        raise InputError(f"{path}: the file is empty.")
    chosen = [name for name, sheet in sheets.items() if table.find_table(sheet)]
    if not chosen:
        chosen = list(sheets)[:1]  # it may be of another form; if not, reading it says what it lacks
    rows = []
    notes = []
    for name in chosen:
        contents = _read_any_form(sheets[name])
        split = split_named(name) if len(chosen) > 1 else None
        rows += [replace(row, split=row.split or split) for row in contents.rows]
        notes += contents.notes
    times = [seconds for row in rows if row.span for seconds in row.span]
    if book.only_whole_minutes and times and all(seconds % 60 == 0 or seconds == math.inf for seconds in times):
        raise InputError(
            f"{path}: its times are all whole minutes. A spreadsheet takes 0:05 for five minutes, so they may be meant "
            "as seconds. Write them as numbers of seconds, or save the sheet as CSV, where 0:05 is five seconds."
        )
    if unread := [name for name in sheets if name not in chosen]:
        notes.append(f"{path}: sheets without a table of captions are not read: {some(unread)}.")
    return Contents("spreadsheet", rows, notes=notes)
