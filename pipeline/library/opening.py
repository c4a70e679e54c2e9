"""Opening a library: from its record, from an earlier release's, or else from its visible files."""

import csv
import json
import re
from contextlib import suppress
from pathlib import Path

from reelcap.data.checksums import RECORD_ERRORS, read_record
from reelcap.data.errors import InputError
from reelcap.data.paths import whole_path
from reelcap.data.text.cells import unguarded
from reelcap.pipeline.captioning.results import CORRECTABLE
from reelcap.pipeline.library.edits.history import History
from reelcap.pipeline.library.edits.row_id import RowId, fingerprint
from reelcap.pipeline.library.edits.table import read_table
from reelcap.pipeline.library.formats import SHARED_FILES, TABLE
from reelcap.pipeline.library.record import RECORD, VERSION, KnownVideo, VideoRecord, content_of
from reelcap.pipeline.library.upgrade import OLD_RECORDS, upgraded_record
from reelcap.pipeline.storage.output_folder import OutputFolder


def read_library(folder: OutputFolder) -> tuple[VideoRecord, History]:
    """The record and the history of a library, for a command that writes nothing."""
    history = History(folder.path)
    old_tables = {}
    with suppress(FileNotFoundError, *RECORD_ERRORS):
        saved = read_record(folder.path / RECORD, VERSION)
        if saved["version"] == VERSION:
            return VideoRecord.from_saved(folder.path, saved), history
        old_tables = saved["tables"]
    return upgraded_record(folder, history, old_tables), history


def open_library(folder: OutputFolder) -> tuple[VideoRecord, History]:
    """The record and the history of a library, for a command that writes. They replace an earlier release's."""
    record, history = read_library(folder)
    if not record.is_saved:
        _read_visible_files(folder, record, history)
    old_records = [folder.path / name for name in OLD_RECORDS if (folder.path / name).exists()]
    if old_records:
        history.save()
        record.save()
        for path in old_records:
            path.unlink()
    return record, history


def _read_visible_files(folder: OutputFolder, record: VideoRecord, history: History) -> None:
    """Fill the record of a copy that lacks the hidden files, from the ids in its table and its history."""
    rows = _ids_and_names(folder.path / TABLE)
    in_table = {row_id.video_id: name for row_id, name in rows}
    in_history = {edit.video_id: edit.video for edit in history.edits}
    by_id = {known.id: known for known in record.videos}
    for video_id, name in (in_history | in_table | history.names).items():
        if video_id not in by_id:
            # The folders that were named are not known, so all the videos count as of one.
            by_id[video_id] = KnownVideo(str(whole_path(Path(name))), video_id, root=str(record.folder))
            record.copies[content_of(video_id)].append(by_id[video_id])
    texts_of_table = {row_id.written(column) for row_id, _ in rows for column in CORRECTABLE}
    for file_name in set(SHARED_FILES.values()) - record.files.keys():
        file = folder.path / file_name
        names = _values_in(file, "video", "id")
        if not rows:
            record.files[file_name] = [KnownVideo(str(whole_path(Path(name)))) for name in names]
            continue
        record.files[file_name] = [by_id[video_id] for video_id in in_table]
        if names and texts_of_table.issuperset(map(fingerprint, _values_in(file, "caption", "speech"))):
            folder.adopt([file])  # since it holds no words but the table's
    if rows:
        folder.adopt([folder.path / TABLE])


def _ids_and_names(table: Path) -> list[tuple[RowId, str]]:
    """The id and the video's name of each row that fits its id. A table that cannot be read has none."""
    try:
        return [(row.id, row.cells["video"]) for row in read_table(table).rows if row.id and row.fits(row.id)]
    except InputError:
        return []


def _values_in(file: Path, *keys: str) -> list[str]:
    """The texts under these keys in a JSON file or a page, or in the column of the first key in a CSV file."""
    with suppress(OSError, csv.Error, *RECORD_ERRORS):
        text = file.read_text(encoding="utf-8-sig")
        if file.suffix == ".csv":
            return [unguarded(row[keys[0]]) for row in csv.DictReader(text.splitlines(keepends=True))]
        strings = re.findall(rf'"(?:{"|".join(keys)})": ("(?:[^"\\]|\\.)*")', text)
        return list(map(json.loads, strings))
    return []
