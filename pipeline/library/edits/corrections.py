"""From a saved captions.csv to the history, and from the history to the clips.

A cell is an edit if it differs from what its row's id says was written. So an old copy of the table carries only the
edits that were made in it, whatever has been renamed or captioned again since.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from reelcap.data.captions.forms.library_table import ID_COLUMN
from reelcap.data.captions.times import seconds_of
from reelcap.data.digests import file_digest
from reelcap.data.ids import counted_note
from reelcap.data.spans import Span
from reelcap.pipeline.captioning.results import CORRECTABLE, VideoCaptions
from reelcap.pipeline.library.edits.history import Entry, History
from reelcap.pipeline.library.edits.row_id import RowId, fingerprint, has_lost_letters
from reelcap.pipeline.library.edits.table import SavedRow, SavedTable, read_table
from reelcap.pipeline.library.formats import HISTORY, TABLE
from reelcap.pipeline.library.record import VideoRecord, content_of
from reelcap.pipeline.library.tables import as_csv, cells_of
from reelcap.pipeline.storage.output_folder import OutputFolder

_NO_CLIP = "Lines of the table that fit no clip, or whose cells have shifted"
_NO_IDS = f"Read by names and times for lack of a `{ID_COLUMN}`, with each text that is new to Reelcap as yours"
_LOST_LETTERS = 'Clips whose letters became "?" because the table was not saved as "CSV UTF-8", left as they were'
_TWO_COPIES = "Clips that were corrected in two copies of the table, and show the later correction"
_REMOVED = "Columns that were removed from the table"
_GONE = "Corrections whose clips are gone or are cut differently, and which apply again if those return"


class Corrections:
    def __init__(self, folder: OutputFolder, record: VideoRecord, history: History, writes_table: bool) -> None:
        self._folder = folder
        self._record = record
        self._history = history
        self._table = folder.path / TABLE
        self._is_ours = folder.knows(self._table) or not self._table.exists() or (writes_table and folder.overwrite)
        """Somebody else's table is read only if it is about to be replaced."""
        self._taken_in: str | None = None
        """The digest of the table that was last read or written."""
        self._own_columns: list[str] = []
        self._delays: dict[str, float] = {}
        """By video id: when its first picture is shown, if the table counts time from there."""
        self._noted: dict[str, dict[str, None]] = defaultdict(dict)
        self._expected = self._listed_entries()
        """The entries that a person expects to see: those that were shown last time, and the new ones."""

    def __bool__(self) -> bool:
        return bool(self._history.entries)

    def apply(self, video: VideoCaptions) -> VideoCaptions:
        parts = []
        for part in video.parts:
            newest = {entry.column: entry.text for entry in self._history.of_clip(video.id, part.span)}
            parts.append(part.edited(newest))
        return replace(video, parts=parts)

    def read_table(self) -> bool:
        """Add the table's edits to the history in memory, and say whether there was a table that had not been read."""
        digest = file_digest(self._table)
        if digest in (None, self._taken_in) or not self._is_ours:
            return False
        columns = dict.fromkeys(entry.column for entry in self._history.entries if entry.column not in CORRECTABLE)
        table = read_table(self._table, columns)
        if not table.has_ids and not self._record.row_ids:
            return False  # until `assume_written`
        # Even an unchanged table is read if it has ids, since the history may have been left behind.
        if table.has_ids or not self._folder.is_recorded(self._table):
            self._read_rows(table, [column for column in columns if column not in table.own_columns])
        self._own_columns = table.own_columns
        self._taken_in = digest
        return True

    def take_in(self) -> bool:
        """Read the table and save the history, after which the table may be replaced. Says whether it was new."""
        is_new = self.read_table()
        self._history.save()
        if is_new and self._taken_in:
            self._folder.accept(self._table, self._taken_in)
        return is_new

    def require_readable(self) -> None:
        if self._is_ours and self._table.exists():
            read_table(self._table)

    def assume_written(self, videos: Sequence[VideoCaptions], timed: bool) -> None:
        """Take these for what a table held whose rows have neither ids nor a record, as in the first releases."""
        self._rows(videos, timed)
        if self._folder.knows(self._table):
            self._delays = {video.id: video.parts[0].start_seconds for video in videos if video.parts}

    def write_table(self, videos: Sequence[VideoCaptions], timed: bool) -> None:
        """A table that has been saved since it was taken in stays, even with --overwrite."""
        content = as_csv(self._rows(videos, timed), self._own_columns)
        for video in videos:
            if len(self._record.copies.get(content_of(video.id), ())) > 1:
                self._history.add_name(str(video.video), video.id)
        self._history.save()
        self._record.save()
        if file_digest(self._table) in (None, self._taken_in):
            self._folder.kept.pop(self._table.name, None)
            self._folder.write_or_keep(self._table, content)
            self._taken_in = hashlib.sha256(content).hexdigest()
        else:
            self._folder.kept[self._table.name] = None

    def notes(self) -> list[str]:
        gone = self._expected - self._listed_entries()
        noted = self._noted | {_GONE: dict.fromkeys(sorted(_label(one.video, one.start) for one in gone if one.text))}
        advice = f"All that you wrote is in {HISTORY}."
        return [note for what, names in noted.items() for note in counted_note(what, names, advice)]

    def _rows(self, videos: Sequence[VideoCaptions], timed: bool) -> list[dict[str, str]]:
        """The cells of each clip's row. Their ids are added to the record."""
        rows = []
        for video in videos:
            for part in video.parts:
                cells = cells_of(part, timed)
                row_id = RowId.of(video.id, part.span, cells, part.edits)
                self._record.add_row_id(cells["video"], str(row_id))
                rows.append(cells | {ID_COLUMN: str(replace(row_id, revision=self._history.revision))})
        return rows

    def _read_rows(self, table: SavedTable, removed_columns: Sequence[str]) -> None:
        if table.title:
            self._keep_whole(1, table.title)
        seen = set[tuple[str, Span]]()
        for row, ids in self._with_ids(table):
            clips = {(one.video, one.span) for one in ids}
            if not row.is_aligned or len(clips) != 1 or clips & seen:
                self._keep_whole(row.line, row.text)
                continue
            seen |= clips
            for column, text in _texts_in(row, ids):
                self._read_cell(row, ids, column, text)
            for column in filter(ids[-1].has, removed_columns):
                self._read_cell(row, ids, column, "")
                self._noted[_REMOVED][column] = None

    def _with_ids(self, table: SavedTable) -> Iterator[tuple[SavedRow, list[RowId]]]:
        """Each row with its id, if that fits it. In a table without ids, with every id that its name and times had."""
        if table.has_ids:
            yield from ((row, [row.id] if row.id and row.fits(row.id) else []) for row in table.rows)
            return
        by_start = defaultdict(list)
        for name, written in self._record.row_ids.items():
            for one in filter(None, map(RowId.parse, written)):
                start = one.span[0] - self._delays.get(one.video, 0.0)
                for second in {int(start), int(start + 0.5)} if one.has("start") else {None}:  # it may be rounded
                    by_start[name, second].append(replace(one, revision=self._history.revision))
        for row in table.rows:
            self._noted[_NO_IDS][self._table.name] = None
            shown = seconds_of(row.ours.get("start"))
            near = by_start[row.ours["video"], None if shown is None else int(shown)]
            yield row, [one for one in near if row.fits(one, self._delays.get(one.video, 0.0))]

    def _read_cell(self, row: SavedRow, ids: Sequence[RowId], column: str, text: str) -> None:
        written = ids[-1]
        earlier = [one for one in self._history.of_clip(written.video, written.span) if one.column == column]
        label = _label(row.ours["video"], written.span[0])
        saved = fingerprint(text)
        if unchanged := [one for one in ids if one.written(column) == saved]:
            # A correction is added again only if the table has been parted from its history.
            if not unchanged[-1].was_corrected(column) or saved in (fingerprint(one.text) for one in earlier):
                return
        elif any(has_lost_letters(text, one.written(column)) for one in ids):
            self._noted[_LOST_LETTERS][label] = None
            return
        if earlier and earlier[-1].text not in ("", text) and fingerprint(earlier[-1].text) != written.written(column):
            self._noted[_TWO_COPIES][label] = None
        if not any((one.revision, one.text) == (written.revision, text) for one in earlier):
            entry = Entry(row.ours["video"], *written.span, column, text, written.video, written.revision)
            self._history.add(entry)
            self._expected.add(entry)

    def _keep_whole(self, line: int, text: str) -> None:
        self._history.add_row(text)
        self._noted[_NO_CLIP][f"line {line} ({text.splitlines()[0][:60]})"] = None

    def _listed_entries(self) -> set[Entry]:
        clips = ((video.id, (start, end)) for video in self._record.listed for start, end, *_ in video.clips)
        return {entry for clip in clips for entry in self._history.of_clip(*clip)}


def _texts_in(row: SavedRow, ids: Sequence[RowId]) -> list[tuple[str, str]]:
    """Each column with the text that a person may have changed. In a cell that Reelcap left out, any text is theirs."""
    texts = list(row.own.items())
    for column, text in row.ours.items():
        if text and not any(one.has(column) for one in ids):
            texts.append((f"{column} (yours)", text))
        elif column in CORRECTABLE:
            texts.append((column, text))
    return texts


def _label(video: str, start: float) -> str:
    return f"{video} at {start:.1f} s" if start else video
