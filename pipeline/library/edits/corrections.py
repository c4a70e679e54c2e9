"""From a saved captions.csv to the history, from the history to the clips, and from the clips to the next table."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from reelcap.data.captions.forms.library_table import ID_COLUMN
from reelcap.data.digests import file_digest
from reelcap.data.ids import counted_note
from reelcap.pipeline.captioning.results import CORRECTABLE, VideoCaptions
from reelcap.pipeline.library.edits.changes import NOTHING_LOST, ChangeFinder, clip_label
from reelcap.pipeline.library.edits.history import Edit, History
from reelcap.pipeline.library.edits.row_id import RowId
from reelcap.pipeline.library.edits.table import SavedTable, read_table
from reelcap.pipeline.library.formats import TABLE
from reelcap.pipeline.library.record import VideoRecord, content_of
from reelcap.pipeline.library.tables import as_csv, cells_of
from reelcap.pipeline.storage.output_folder import OutputFolder

_GONE = "Corrections whose clips are gone or are cut differently, and which apply again if those return"


class Corrections:
    """What people have changed in one library's table. It is false while they have changed nothing."""

    def __init__(self, folder: OutputFolder, record: VideoRecord, history: History, writes_table: bool) -> None:
        self._folder = folder
        self._record = record
        self._history = history
        self._finder = ChangeFinder(history)
        self._table = folder.path / TABLE
        self._replaces_any_table = writes_table and folder.overwrite
        self._taken_in: str | None = None
        """The digest of the table that was last read or written."""
        self._own_columns: list[str] = []
        self._earlier_edits = len(history.edits)
        self._shown_before = self._listed_edits()

    def __bool__(self) -> bool:
        return bool(self._history.edits)

    @property
    def notes(self) -> list[str]:
        expected = self._shown_before.union(self._history.edits[self._earlier_edits :])
        gone = {clip_label(edit.video, edit.start) for edit in expected - self._listed_edits() if edit.text}
        return self._finder.notes + counted_note(_GONE, sorted(gone), NOTHING_LOST)

    def apply(self, video: VideoCaptions) -> VideoCaptions:
        """The video with the newest text of each of its cells."""
        parts = []
        for part in video.parts:
            newest = {edit.column: edit.text for edit in self._history.of_clip(video.id, part.span)}
            parts.append(part.edited(newest))
        return replace(video, parts=parts)

    def readable_table(self) -> SavedTable | None:
        """The folder's table, if its edits can be found or it is to be overwritten. Any other must be left alone."""
        if not self._table.exists() or not (self._folder.knows(self._table) or self._replaces_any_table):
            return None
        table = read_table(self._table, self._edited_own_columns())
        can_find_edits = table.has_ids or self._record.row_ids or self._folder.is_recorded(self._table)
        return table if can_find_edits or self._replaces_any_table else None

    def read_table(self) -> bool:
        """Add the table's edits to the history in memory, and say whether there was a table that had not been read."""
        digest = file_digest(self._table)
        if digest in (None, self._taken_in) or not (table := self.readable_table()):
            return False
        # Even an unchanged table is read if it has ids, since the history may have been left behind.
        if table.has_ids or not self._folder.is_recorded(self._table):
            self._finder.read(table, self._edited_own_columns(), self._record.row_ids)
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

    def write_table(self, videos: Sequence[VideoCaptions], timed: bool) -> None:
        """Write the table of these videos. One that was saved since it was taken in stays, even with --overwrite."""
        content = as_csv(self._rows(videos, timed))
        for video in videos:
            if len(self._record.copies.get(content_of(video.id), ())) > 1:
                self._history.add_name(str(video.video), video.id)
        self._history.save()
        self._record.save()
        if file_digest(self._table) in (None, self._taken_in):
            self._folder.kept.pop(TABLE, None)
            self._folder.write_or_keep(self._table, content)
            self._taken_in = hashlib.sha256(content).hexdigest()
        else:
            self._folder.kept[TABLE] = None

    def _rows(self, videos: Sequence[VideoCaptions], timed: bool) -> list[dict[str, str]]:
        """The cells of each clip's row, with one in every own column. Their ids are added to the record."""
        filled = [column for video in videos for part in video.parts for column in part.own_cells]
        empty_cells = dict.fromkeys([*self._own_columns, *filled], "")
        rows = []
        ids = []
        for video in videos:
            for part in video.parts:
                cells = empty_cells | cells_of(part, timed)
                row_id = RowId.of(video.id, part.span, cells, part.edits)
                ids.append(str(row_id))
                rows.append(cells | {ID_COLUMN: str(replace(row_id, revision=self._history.revision))})
        self._record.add_row_ids(ids)
        return rows

    def _edited_own_columns(self) -> list[str]:
        return list(dict.fromkeys(edit.column for edit in self._history.edits if edit.column not in CORRECTABLE))

    def _listed_edits(self) -> set[Edit]:
        """The edits of the clips that the record lists."""
        edits = set()
        for video in self._record.listed:
            for clip in video.clips:
                edits.update(self._history.of_clip(video.id, (clip.start, clip.end)))
        return edits
