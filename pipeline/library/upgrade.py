"""Reading the hidden files of an earlier release's library into today's record and history."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from reelcap.data.captions.forms.library_table import OLD_CORRECTIONS
from reelcap.data.checksums import RECORD_ERRORS
from reelcap.data.digests import file_digest
from reelcap.data.errors import InputError
from reelcap.pipeline.captioning.results import MOST_CELL_CHARACTERS
from reelcap.pipeline.library.edits.history import Edit, History
from reelcap.pipeline.library.edits.row_id import RowId
from reelcap.pipeline.library.record import KnownClip, KnownVideo, Matches, VideoRecord, content_of
from reelcap.pipeline.storage.output_folder import LEDGER, OutputFolder

_OLD_CLIPS = ".reelcap-library.json"
OLD_RECORDS = (OLD_CORRECTIONS, _OLD_CLIPS)
_VIDEOS_LOOKED_FOR = 10

OldRow = Mapping[str, Any]
"""A clip in the old record of corrections: its video's name, path and digest, its times, its texts and its edit."""


def upgraded_record(folder: OutputFolder, history: History, old_tables: Mapping[str, list[list[str]]]) -> VideoRecord:
    """The record of a folder that lacks today's. Its old corrections are added to `history`, and nothing is written.

    `old_tables` has the path, digest and root of each video in each table, as version 1 of the record did.
    """
    record = VideoRecord(folder.path)
    path = folder.path / OLD_CORRECTIONS
    try:
        if path.exists():
            _read_corrections(json.loads(path.read_bytes()), record, history)
    except RECORD_ERRORS:
        raise InputError(f"{path}: damaged, and it holds the corrections. Restore it, or give another --out.") from None
    with suppress(FileNotFoundError, *RECORD_ERRORS):
        _read_tables(old_tables, record)
        _read_clips(json.loads((folder.path / _OLD_CLIPS).read_bytes()), record)
    _read_ledger(folder, record)
    if move := _find_move(record):
        record.follow_move(*move)
    return record


def _recognised(digests: Mapping[str, str], record: VideoRecord) -> dict[str, KnownVideo]:
    """The known video of each path in one old list. Each list is taken alone, since videos may have moved between."""
    record.recognise({Path(path): digest for path, digest in digests.items()})
    videos = {str(path): known for path, known in record.present.items()}
    record.present = {}
    return videos


def _read_corrections(old: Mapping[str, Any], record: VideoRecord, history: History) -> None:
    """Read the edits of the old table's rows and those that were kept aside, and the ids that the rows would have."""
    in_table = _recognised({row["path"]: row["digest"] for row in old["rows"]}, record)
    seen = {(content_of(row["digest"]), row["start"], row["end"]) for row in old["rows"]}
    for row in old["aside"]:
        if not (row["digest"] and row["applies"]):
            cells = [row["name"], row["start"], row["end"], *_edited_texts(row).values()]
            history.add_row(",".join("" if cell is None else str(cell) for cell in cells))
            continue
        clip = content_of(row["digest"]), row["start"], row["end"]
        # The old release gave a correction to its clip under a new name, unless another video had taken the old name.
        is_of_deleted_copy = clip in seen and row["path"] not in in_table
        _add_edits(row, _owner(row, record, is_of_deleted_copy).id, history)
        seen.add(clip)
    for row in old["rows"]:
        video_id = in_table[row["path"]].id
        _add_edits(row, video_id, history)
        record.row_ids += _row_ids(row, video_id, [*old["ours"], *old["own"]])


def _owner(row: OldRow, record: VideoRecord, is_of_deleted_copy: bool) -> KnownVideo:
    """The video of a row that was kept aside: that at its path, or the only one of its content, or else a new one."""
    copies = record.copies[content_of(row["digest"])]
    for known in copies:
        if known.path == row["path"]:
            return known
    if len(copies) == 1 and not is_of_deleted_copy:
        return copies[0]
    return record.add(row["digest"], row["path"])


def _edited_texts(row: OldRow) -> dict[str, str]:
    """What a person wrote in a row, by column."""
    edit = row["edit"]
    texts = {"caption": edit.get("caption") or None, "speech": edit.get("speech"), **edit.get("cells", {})}
    return {column: text for column, text in texts.items() if text is not None}


def _add_edits(row: OldRow, video_id: str, history: History) -> None:
    """Add a row's edits to the history, unless an upgrade that was stopped has done so."""
    span = round(row["start"], 3), round(row["end"], 3)
    for column, text in _edited_texts(row).items():
        edit = Edit(row["name"], *span, column, text, video_id, revision=0)
        if edit not in history.of_clip(video_id, span):
            history.add(edit)


def _row_ids(row: OldRow, video_id: str, columns: Sequence[str]) -> list[str]:
    """The ids that a row would have had with each of its captions, by which an old table is read when it is saved."""
    cells = dict.fromkeys(columns, "") | row["edit"].get("cells", {})
    cells["video"] = row["name"]
    if "speech" in columns:
        cells["speech"] = row["speech"][:MOST_CELL_CHARACTERS]
    captions = [*reversed(row["by_models"]), row["caption"]]
    span = row["start"], row["end"]
    return [str(RowId.of(video_id, span, cells | {"caption": caption}, corrected=())) for caption in captions]


def _read_tables(old_tables: Mapping[str, list[list[str]]], record: VideoRecord) -> None:
    """Read which videos each table and the page were made from."""
    for name, rows in old_tables.items():
        videos = _recognised({path: digest for path, digest, _ in rows}, record)
        record.files[name] = list(videos.values())
        for path, _, root in rows:
            videos[path].root = root


def _read_clips(old: Mapping[str, Any], record: VideoRecord) -> None:
    """Read the list of clips and their matches, which search needs."""
    videos = _recognised({video["path"]: video["digest"] for video in old["videos"]}, record)
    for video in old["videos"]:
        known = videos[video["path"]]
        known.place = video["place"]
        known.key = video["key"]
        known.clips = [KnownClip(*clip) for clip in video["clips"]]
    record.listed = list(videos.values())
    record.timed = old["timed"]
    record.matches = Matches(*old["matches"])


def _read_ledger(folder: OutputFolder, record: VideoRecord) -> None:
    """Read which video each sidecar was made from. That of a release which did not say counts as somebody else's."""
    ledger = folder.path / LEDGER
    if not ledger.exists():
        return
    for text in ledger.read_bytes().splitlines():
        with suppress(*RECORD_ERRORS):
            line = json.loads(text)
            if line.get("source"):
                path, digest = line["source"]
                record.files[line["file"]] = [_source(path, digest, record)]
            elif not line.get("command") and line["file"].endswith((".srt", ".vtt", ".txt", ".reelcap.png")):
                folder.forget(folder.path / line["file"])


def _source(path: str, digest: str, record: VideoRecord) -> KnownVideo:
    """The known video that a line of the old ledger means."""
    if not digest:
        return KnownVideo(path)
    if copies := record.copies[content_of(digest)]:
        return next((known for known in copies if known.path == path), copies[0])
    return record.add(digest, path)


def _find_move(record: VideoRecord) -> tuple[Path, Path] | None:
    """The old and the new path of a folder that has moved with both the library and its videos in it.

    The old records do not say where the library was. So the end of a lost video's path is tried in each folder above
    the library, the longest first, until it leads to a file of that content.
    """
    lost = [known for known in record.listed if not Path(known.path).exists()]
    for known in lost[:_VIDEOS_LOOKED_FOR]:
        path = Path(known.path)
        for old_folder, new_folder in product(reversed(path.parents), [record.folder, *record.folder.parents]):
            digest = file_digest(new_folder / path.relative_to(old_folder))
            if digest and content_of(digest) == content_of(known.id):
                return old_folder, new_folder
    return None
