"""Recognise a caption file by its content."""

import math
import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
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
_UNPACKING = dict.fromkeys((".tar", ".tgz"), "mkdir -p clips && tar -xf {} -C clips") | {
    ".zip": "unzip {} -d clips",
    ".gz": "gunzip --keep {}",
}


def read_caption_files(paths: Sequence[Path], settings: DataSettings) -> dict[Path, Contents]:
    """In their order. Some can be read only together: paired lists, and subtitles in several languages."""
    single = dict.fromkeys(path for path in paths if not path.is_dir() and sidecars.is_sidecar(path))
    pairs = paired_lists.find_pairs([path for path in paths if path not in single], partial(_is_readable, settings))
    read = sidecars.read_sidecars(list(single), settings)
    read |= {captions: paired_lists.read_pair(captions, videos, settings) for captions, videos in pairs.items()}
    read |= dict.fromkeys(pairs.values(), Contents("list of videos"))
    taken = {*single, *read, *(captions.parent for captions in pairs)}
    read |= {path: read_caption_file(path, settings) for path in paths if path not in taken}
    return {path: read[path] for path in paths if path in read} | read


def read_caption_file(path: Path, settings: DataSettings) -> Contents:
    """Or a folder of them, one for each video."""
    if path.is_dir():
        return sidecars.read_folder(path, settings)
    if path.suffix.lower() in workbook.SUFFIXES:
        return _read_workbook(path, settings)
    if re.search(r"(?i)\.(parquet|parq|pq)(\.(gzip|gz|snappy|zstd))?$", path.name):
        return replace(_read(CaptionFile(path, parquet.as_json(path), settings)), form=parquet.FORM)
    if unpack := _UNPACKING.get(".tar" if ".tar." in path.name.lower() else path.suffix.lower()):
        raise InputError(
            f"{path}: an archive, and not a caption file. Unpack it with `{unpack.format(shlex.quote(str(path)))}`, "
            "and give what it held. A WebDataset's folder is both --captions and --videos."
        )
    if not (text := read_text(path)).strip():
        raise InputError(f"{path}: the file is empty.")
    return _read(CaptionFile(path, text, settings))


def _is_readable(settings: DataSettings, path: Path) -> bool:
    with suppress(InputError):
        return bool(read_caption_file(path, settings))
    return False


def _read(source: CaptionFile) -> Contents:
    for read in FORMS:
        if (contents := read(source)) is not None:
            return contents
    first_line = source.text.lstrip().partition("\n")[0]
    raise InputError(
        f"{source.path}: not a known form of caption file; it begins {first_line!r:.80}. "
        'A table needs a header row with columns named "video" and "caption".'
    )


def _read_workbook(path: Path, settings: DataSettings) -> Contents:
    """Every sheet that has a table of captions. One that is called train, val or test is that split."""
    texts, whole_minutes = workbook.sheets_of(path)
    sheets = {name: CaptionFile(Path(f"{path} (sheet {name})"), text, settings) for name, text in texts.items()}
    if not sheets:
        raise InputError(f"{path}: the file is empty.")
    tables = [name for name, sheet in sheets.items() if table.find_table(sheet)] or list(sheets)[:1]
    read = {name: _read(sheets[name]) for name in tables}
    splits = {name: split_named(name) if len(read) > 1 else None for name in read}
    rows = [replace(row, split=row.split or splits[name]) for name, one in read.items() for row in one.rows]
    spans = [row.span for row in rows if row.span]
    if whole_minutes and spans and all(at % 60 == 0 or at == math.inf for span in spans for at in span):
        raise InputError(
            f"{path}: its times are all whole minutes. A spreadsheet takes 0:05 for five minutes, so they may be meant "
            "as seconds. Write them as numbers of seconds, or save the sheet as CSV, where 0:05 is five seconds."
        )
    notes = [note for one in read.values() for note in one.notes]
    if unread := [name for name in sheets if name not in read]:
        notes.append(f"{path}: sheets without a table of captions are not read: {some(unread)}.")
    return Contents("spreadsheet", rows, notes=notes)
