"""Opening a library. Without today's record, one is made from an earlier release's, or else from the visible files."""

import csv
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from reelcap.data.checksums import RECORD_ERRORS, read_record
from reelcap.data.errors import InputError
from reelcap.data.paths import whole_path
from reelcap.data.text.cells import unguarded
from reelcap.pipeline.captioning.results import CORRECTABLE, MOST_CELL_CHARACTERS
from reelcap.pipeline.library.edits.history import Entry, History
from reelcap.pipeline.library.edits.row_id import RowId, fingerprint
from reelcap.pipeline.library.edits.table import read_table
from reelcap.pipeline.library.formats import SHARED_FILES, TABLE
from reelcap.pipeline.library.record import RECORD, VERSION, KnownVideo, Matches, VideoRecord, content_of
from reelcap.pipeline.storage.output_folder import LEDGER, OutputFolder

_OLD_CORRECTIONS = ".reelcap-corrections.json"
_OLD_CLIPS = ".reelcap-library.json"


def read_library(folder: OutputFolder) -> tuple[VideoRecord, History]:
    """This writes nothing."""
    history = History(folder.path)
    saved = _json_in(folder.path / RECORD)
    with suppress(*RECORD_ERRORS):
        if saved["version"] == VERSION:
            return VideoRecord.from_saved(folder.path, saved), history
    record = VideoRecord(folder.path)
    _from_old_records(record, history, saved.get("tables", {}))
    return record, history


def open_library(folder: OutputFolder) -> tuple[VideoRecord, History]:
    """For a command that writes. An earlier release's records are replaced by today's."""
    record, history = read_library(folder)
    if not record.is_saved:
        _from_old_ledger(record, folder)
        _from_visible_files(record, history, folder)
    if old := [path for name in (_OLD_CORRECTIONS, _OLD_CLIPS) if (path := folder.path / name).exists()]:
        history.save()
        record.save()
        for path in old:
            path.unlink()
    return record, history


def _from_old_records(record: VideoRecord, history: History, tables: Mapping[str, list[list[str]]]) -> None:
    """Each list of videos is recognised as one run's would be, since videos may have moved between them."""

    def recognised(digests: Mapping[str, str]) -> dict[str, KnownVideo]:
        record.present = {}
        record.recognise({Path(path): digest for path, digest in digests.items()})
        found, record.present = record.present, {}
        return {str(path): known for path, known in found.items()}

    path = record.folder / _OLD_CORRECTIONS
    try:
        old = json.loads(path.read_bytes()) if path.exists() else {"rows": [], "aside": []}
        in_table = recognised({row["path"]: row["digest"] for row in old["rows"]})
        by_file = {(known.path, content_of(known.id)): known for known in in_table.values()}
        for row in [*old["aside"], *old["rows"]]:
            file = row["path"], content_of(row["digest"])
            if row["digest"] and row["applies"]:
                by_file[file] = by_file.get(file) or record.add(row["digest"], row["path"])
                _add_old_row(row, by_file[file].id, history)
            else:
                cells = [row["name"], row["start"], row["end"], *_edits(row).values()]
                history.add_row(",".join("" if cell is None else str(cell) for cell in cells))
        for row in old["rows"]:
            _add_old_ids(row, in_table[row["path"]].id, old["ours"], record)
    except RECORD_ERRORS:
        raise InputError(f"{path}: damaged, and it holds the corrections. Restore it, or give another --out.") from None
    with suppress(*RECORD_ERRORS):
        for name, rows in tables.items():
            known = recognised({path: digest for path, digest, _ in rows})
            record.files[name] = list(known.values())
            for video, _, root in rows:
                known[video].root = root
        clips = _json_in(record.folder / _OLD_CLIPS)
        known = recognised({video["path"]: video["digest"] for video in clips["videos"]})
        for video in clips["videos"]:
            vars(known[video["path"]]).update({name: video[name] for name in ("place", "key", "clips")})
        record.listed = list(known.values())
        record.timed = clips["timed"]
        record.matches = Matches(*clips["matches"])


def _edits(row: Mapping[str, Any]) -> dict[str, str]:
    edit = row["edit"]
    texts = {"caption": edit.get("caption") or None, "speech": edit.get("speech"), **edit.get("cells", {})}
    return {column: text for column, text in texts.items() if text is not None}


def _add_old_row(row: Mapping[str, Any], video_id: str, history: History) -> None:
    for column, text in _edits(row).items():
        entry = Entry(row["name"], round(row["start"], 3), round(row["end"], 3), column, text, video_id, 0)
        if entry not in history.of_clip(video_id, (entry.start, entry.end)):
            history.add(entry)


def _add_old_ids(row: Mapping[str, Any], video_id: str, columns: list[str], record: VideoRecord) -> None:
    """The ids that the row would have had, by which a table of that release is read, whenever it is saved."""
    cells = dict.fromkeys(columns, "") | row["edit"].get("cells", {})
    cells["video"] = row["name"]
    if "speech" in columns:
        cells["speech"] = row["speech"][:MOST_CELL_CHARACTERS]
    for caption in [*reversed(row["by_models"]), row["caption"]]:
        row_id = RowId.of(video_id, (row["start"], row["end"]), cells | {"caption": caption}, corrected=())
        record.add_row_id(row["name"].strip(), str(row_id))


def _from_old_ledger(record: VideoRecord, folder: OutputFolder) -> None:
    """The video that each file was made from. Subtitles of a release that did not say may be anybody's."""
    ledger = folder.path / LEDGER
    for text in ledger.read_bytes().splitlines() if ledger.exists() else ():
        with suppress(*RECORD_ERRORS):
            line = json.loads(text)
            if line.get("source"):
                path, digest = line["source"]
                copies = record.copies[content_of(digest)]
                known = next((one for one in copies if one.path == path), copies[0] if copies else None)
                record.files[line["file"]] = [known or (record.add(digest, path) if digest else KnownVideo(path))]
            elif not line.get("command") and line["file"].endswith((".srt", ".vtt", ".txt", ".reelcap.png")):
                folder.forget(folder.path / line["file"])


def _from_visible_files(record: VideoRecord, history: History, folder: OutputFolder) -> None:
    """A copy without the hidden files has its videos' ids in the table and in the history."""
    table = folder.path / TABLE
    rows = []
    with suppress(InputError):
        rows = [(row.id, row.ours["video"]) for row in read_table(table).rows if row.id and row.fits(row.id)]
    in_table = {row_id.video: name for row_id, name in rows}
    by_id = {known.id: known for copies in record.copies.values() for known in copies}
    in_history = {entry.video_id: entry.video for entry in history.entries}
    for video_id, name in (in_history | in_table | history.names).items():
        if video_id not in by_id:
            # The folders that were named are not known, so all the videos count as of one.
            by_id[video_id] = KnownVideo(str(whole_path(Path(name))), video_id, root=str(record.folder))
            record.copies[content_of(video_id)].append(by_id[video_id])
    written = {row_id.written(column) for row_id, _ in rows for column in CORRECTABLE}
    for file in (folder.path / name for name in SHARED_FILES.values() if name not in record.files):
        names = _values_in(file, "video|id")
        if rows and names and written.issuperset(map(fingerprint, _values_in(file, "caption|speech"))):
            folder.adopt([file])  # since it holds no words but the table's
        listed = [by_id[video_id] for video_id in in_table]
        record.files[file.name] = listed or [KnownVideo(str(whole_path(Path(name)))) for name in names]
    if rows:
        folder.adopt([table])


def _values_in(file: Path, keys: str) -> list[str]:
    """The texts under these keys of a JSON file or a page. Of a CSV file, those in the column of the first key."""
    with suppress(OSError, csv.Error, *RECORD_ERRORS):
        text = file.read_text(encoding="utf-8-sig")
        if file.suffix == ".csv":
            return [unguarded(row[keys.partition("|")[0]]) for row in csv.DictReader(text.splitlines(keepends=True))]
        return list(map(json.loads, re.findall(rf'"(?:{keys})": ("(?:[^"\\]|\\.)*")', text)))
    return []


def _json_in(path: Path) -> dict[str, Any]:
    """Empty for a file that is missing or damaged."""
    with suppress(FileNotFoundError, *RECORD_ERRORS):
        return read_record(path, VERSION)
    return {}
