"""Which cells of a saved captions.csv are a person's edits.

A cell is an edit if it differs from what its row's id says was written. So an old copy of the table carries only the
edits that were made in it, whatever has been renamed or captioned again since.

Copies of one revision cannot be told apart. A cell that is as it was written therefore takes nothing back, since it may
be from a copy in which nobody touched it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from reelcap.data.captions.forms.library_table import ID_COLUMN
from reelcap.data.captions.times import seconds_of
from reelcap.data.ids import counted_note
from reelcap.data.spans import Span
from reelcap.pipeline.captioning.results import CORRECTABLE
from reelcap.pipeline.library.edits.history import Edit, History
from reelcap.pipeline.library.edits.row_id import EMPTY, RowId, fingerprint, has_lost_letters
from reelcap.pipeline.library.edits.table import SavedRow, SavedTable
from reelcap.pipeline.library.formats import HISTORY, TABLE

NOTHING_LOST = f"All that you wrote is in {HISTORY}."
_NO_CLIP = "Lines of the table that fit no clip, or whose cells have shifted"
_MOVED = "Lines whose texts were exchanged with other rows, as when one column is sorted alone, and are not applied"
_NO_IDS = f"Read by names and times for lack of a `{ID_COLUMN}`, with each text that is new to Reelcap as yours"
_LOST_LETTERS = 'Clips whose letters became "?" because the table was not saved as "CSV UTF-8", left as they were'
_REPLACED = "Clips that were corrected twice, perhaps in two copies of the table, and show the later correction"
_OUTDATED = "Clips that keep a correction which was saved after this copy of the table was opened"
_REMOVED = "Columns that were removed from the table"
_ADVICE = {
    _MOVED: f"To move a text on purpose, copy it, run, and then change its old cell. {NOTHING_LOST}",
    _OUTDATED: "To change it or take it back, close the table and open it again.",
}


@dataclass(frozen=True)
class SavedCell:
    row: SavedRow
    ids: Sequence[RowId]
    """The row's id. In a table without ids, every id that the row may have had, the latest last."""
    column: str
    text: str
    edits: Sequence[Edit]
    """What the history has of this cell, the oldest first."""

    @property
    def written_as(self) -> RowId | None:
        """The id that says that this very text was written, if there is one."""
        saved = fingerprint(self.text)
        return next((row_id for row_id in reversed(self.ids) if row_id.written(self.column) == saved), None)

    @property
    def written(self) -> str:
        """The fingerprint of the text that the cell was written with."""
        return (self.written_as or self.ids[-1]).written(self.column)

    @property
    def saved_before(self) -> list[str]:
        """The fingerprints of the texts that were saved in this cell from this revision, the oldest first."""
        return [fingerprint(edit.text) for edit in self.edits if edit.revision == self.ids[-1].revision]

    @property
    def previous(self) -> str:
        """The fingerprint of what the cell held in this revision of the table until this save."""
        return [self.written, *self.saved_before][-1]

    @property
    def has_lost_letters(self) -> bool:
        """Whether the text is one that the cell has had, spoiled by a code page."""
        if "?" not in self.text:
            return False
        originals = [row_id.written(self.column) for row_id in self.ids]
        originals += [fingerprint(edit.text) for edit in self.edits]
        return not self.written_as and any(has_lost_letters(self.text, original) for original in originals)

    @property
    def is_edit(self) -> bool:
        """Whether the text should be added to the history."""
        saved = fingerprint(self.text)
        row_id = self.written_as
        if row_id and row_id.was_corrected(self.column):
            # A correction is added again only if the table has been parted from its history.
            return all(fingerprint(edit.text) != saved for edit in self.edits)
        if self.edits and self.edits[-1].revision == self.ids[-1].revision:
            # No other revision has touched the cell since, so a person may go back to an earlier text.
            # A column that was added in this copy shows that it is not an untouched one.
            is_in_added_column = self.column in self.row.own_cells and not self.ids[-1].has(self.column)
            return saved != self.previous and (row_id is None or is_in_added_column)
        return row_id is None and saved not in self.saved_before

    @property
    def replaces_an_unseen_text(self) -> bool:
        """Whether the history's newest text is neither this one nor the one that the cell was written with."""
        newest = fingerprint(self.edits[-1].text) if self.edits else EMPTY
        return newest not in (fingerprint(self.text), self.written, EMPTY)

    @property
    def is_outdated(self) -> bool:
        """Whether the history shows another text than this one. Where a caption was emptied, it shows the model's."""
        if not self.edits or fingerprint(self.edits[-1].text) == fingerprint(self.text):
            return False
        is_the_models = self.column == "caption" and self.written_as and not self.written_as.was_corrected("caption")
        return bool(self.edits[-1].text) or not is_the_models


class ChangeFinder:
    """Adds the edits of saved tables to the history, and collects notes on what it did not apply."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._noted: dict[str, dict[str, None]] = defaultdict(dict)

    @property
    def notes(self) -> list[str]:
        notes = []
        for what, names in self._noted.items():
            notes += counted_note(what, names, _ADVICE.get(what, NOTHING_LOST))
        return notes

    def read(self, table: SavedTable, earlier_columns: Sequence[str], earlier_ids: Sequence[str]) -> None:
        """Add a table's edits to the history. If it has no ids, its rows are looked for among `earlier_ids`."""
        if table.title:
            self._keep_whole(1, table.title, _NO_CLIP)
        cells: list[SavedCell] = []
        seen = set[tuple[str, Span]]()
        for row, ids in self._with_ids(table, earlier_ids):
            clips = {(row_id.video_id, row_id.span) for row_id in ids}
            if row.is_aligned and len(clips) == 1 and clips.isdisjoint(seen):
                seen |= clips
                cells += self._cells_of(row, ids, earlier_columns)
            else:
                self._keep_whole(row.line, row.text, _NO_CLIP)
        moved_lines = {cell.row.line for cell in _moved_cells(cells)}
        for cell in cells:
            if cell.row.line in moved_lines:
                self._keep_whole(cell.row.line, cell.row.text, _MOVED)
            else:
                self._read_cell(cell, table)

    def _with_ids(self, table: SavedTable, earlier_ids: Sequence[str]) -> Iterator[tuple[SavedRow, list[RowId]]]:
        """Each row with its id, if that fits it. In a table without ids, with every id that its name and times had."""
        if table.has_ids:
            for row in table.rows:
                yield row, [row.id] if row.id and row.fits(row.id) else []
            return
        by_start = defaultdict(list)
        for row_id in filter(None, map(RowId.parse, earlier_ids)):
            start = row_id.span[0]
            seconds = {int(start), int(start + 0.5)} if row_id.has("start") else {None}  # it may be rounded
            for second in seconds:
                by_start[row_id.written("video"), second].append(replace(row_id, revision=self._history.revision))
            self._noted[_NO_IDS][TABLE] = None
        for row in table.rows:
            shown = seconds_of(row.cells.get("start"))
            near = by_start[fingerprint(row.cells["video"]), None if shown is None else int(shown)]
            yield row, list(filter(row.fits, near))

    def _cells_of(self, row: SavedRow, ids: Sequence[RowId], earlier_columns: Sequence[str]) -> Iterator[SavedCell]:
        """The cells of a row that are edited now or were before. An own column that is gone counts as emptied."""
        texts = dict.fromkeys(earlier_columns, "") | row.own_cells
        for column, text in row.cells.items():
            was_written = any(row_id.has(column) for row_id in ids)
            if was_written and column in CORRECTABLE:
                texts[column] = text
            elif text and not was_written:
                texts[f"{column} (yours)"] = text
        edits = self._history.of_clip(ids[-1].video_id, ids[-1].span)
        for column, text in texts.items():
            cell = SavedCell(row, ids, column, text, [edit for edit in edits if edit.column == column])
            if cell.edits or cell.is_edit:
                yield cell

    def _read_cell(self, cell: SavedCell, table: SavedTable) -> None:
        """Add a cell to the history if it is an edit, and note whatever its author might not expect."""
        row_id = cell.ids[-1]
        video = cell.row.cells["video"]
        label = clip_label(video, row_id.span[0])
        if cell.has_lost_letters:
            self._noted[_LOST_LETTERS][label] = None
        elif cell.is_edit:
            self._history.add(Edit(video, *row_id.span, cell.column, cell.text, row_id.video_id, row_id.revision))
            if cell.replaces_an_unseen_text:
                self._noted[_REPLACED][label] = None
            if not cell.text and cell.column not in (*CORRECTABLE, *table.own_columns):
                self._noted[_REMOVED][cell.column] = None
        elif cell.is_outdated:
            self._noted[_OUTDATED][label] = None

    def _keep_whole(self, line: int, text: str, why: str) -> None:
        self._history.add_row(text)
        self._noted[why][f"line {line} ({text.splitlines()[0][:60]})"] = None


def _moved_cells(cells: Sequence[SavedCell]) -> Iterator[SavedCell]:
    """The edited cells that got another edited cell's text or lost theirs to one, as when a column is sorted alone.

    An own column may repeat a few values, such as stars, so there only a pure reordering counts.
    """
    changed = defaultdict(list)
    for cell in cells:
        if cell.is_edit and fingerprint(cell.text) != cell.previous:
            changed[cell.column].append(cell)
    for column, column_cells in changed.items():
        before = Counter(cell.previous for cell in column_cells)
        after = Counter(fingerprint(cell.text) for cell in column_cells)
        if before == after:
            yield from column_cells
        elif column in CORRECTABLE:
            del before[EMPTY]
            for cell in column_cells:
                has_gained = fingerprint(cell.text) in before
                has_lost = 0 < before[cell.previous] <= after[cell.previous]
                if has_gained or has_lost:
                    yield cell


def clip_label(video: str, start: float) -> str:
    return f"{video} at {start:.1f} s" if start else video
