"""What people change in captions.csv: found by comparing it with what was written, and kept by the video's content."""

import json
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import islice, takewhile
from pathlib import Path

from data.atomic import write_text
from data.captions.values import one_line, spelled
from data.checksums import RECORD_ERRORS
from data.errors import InputError
from data.ids import counted_note
from data.paths import whole_path
from data.text.cells import guarded
from pipeline.library.edits.table import Line, read_edited
from pipeline.library.results import Captioned, Edit, VideoCaptions
from pipeline.library.tables import COLUMNS, MOST_CELL_CHARACTERS, TABLES, as_csv
from pipeline.output_folder import OutputFolder

RECORD, VERSION = ".reelcap-corrections.json", 2
ASIDE = "corrections-kept-aside.csv"
SAME_SECONDS, MOST_MODELS = 0.05, 3


@dataclass(eq=False)
class Row:
    """A clip as the table had it. Of a row that Reelcap has no record of writing, the digest is not known."""

    name: str
    path: str
    digest: str = ""
    start: float | None = None
    end: float | None = None
    caption: str = ""
    speech: str = ""
    edit: Edit = field(default_factory=Edit)
    by_models: list[str] = field(default_factory=list)
    """The latest captions that models wrote for it, the newest first."""
    applies: bool = True
    """False for an edit that another has taken the place of."""
    is_shown: bool = True
    """False once the user has deleted the file that listed it as kept aside."""
    in_players_time: bool = False
    """Version 1, and the tables of releases without a record, counted time from the first picture."""

    @property
    def label(self) -> str:
        return self.name + (f" at {self.start:.1f} s" if self.start else "")


class Corrections:
    """Those of the library in `folder`, whose videos are now at `paths`."""

    def __init__(self, folder: OutputFolder, paths: Collection[Path]) -> None:
        self._folder, self._table = folder, folder.path / TABLES["csv"]
        self._paths = {str(whole_path(path)) for path in paths}
        self._rows, self._aside, self._ours, self.own_columns = _read_record(folder.path / RECORD)
        self.notes: list[str] = []
        if folder.files_under(aside := folder.path / ASIDE) and not aside.exists():
            for row in self._aside:
                row.is_shown = False
        self._index()

    def __bool__(self) -> bool:
        return bool(self._edited)

    def read_table(self) -> bool:
        """Whether it was saved since Reelcap wrote it, with changes that `apply` now knows. This writes nothing."""
        if not self._folder.is_edited(self._table):
            return False
        lines, own_columns = read_edited(self._table, self._ours or COLUMNS)
        matched, added = self._match(lines)
        changed = [(row, line) for row, line in matched.items() if row.by_models[1:] and not row.edit.caption]
        is_old_copy = 2 * sum(line.caption in row.by_models[1:] for row, line in changed) > max(len(changed), 2)
        for row, line in matched.items():
            self._take(row, line, own_columns, is_old_copy)
        deleted = [row.label for row in self._rows if row not in matched]
        self.notes += counted_note("Rows that were deleted from the table, and are kept", deleted)
        if is_old_copy:
            self.notes.append("The table was saved from an older copy. An earlier model's captions are no corrections.")
        if not self._rows:
            self.notes.append("An earlier release wrote the table, so each caption unlike the model's counts as yours.")
        places = {(row.path, row.start, row.end) for row in added}
        self._aside = [row for row in self._aside if row.digest or (row.path, row.start, row.end) not in places] + added
        self.own_columns = own_columns
        self._index()
        return True

    def take_in(self) -> bool:
        """As `read_table`. The changes are on record before the table may be replaced."""
        if is_edited := self.read_table():
            self._write_record()
            self._folder.accept(self._table)
        return is_edited

    def apply(self, video: VideoCaptions) -> VideoCaptions:
        """A correction follows a video that has moved, but passes to no copy that has rows of its own."""
        if not (self._edited and video.parts):
            return video
        path, name = str(whole_path(video.video)), spelled(str(video.video))
        alike = [*self._edited.get(video.digest, ()), *self._edited.get(path, ())]
        rows = [row for row in alike if row.path == path]
        if (video.digest, path) not in self._listed:
            moved = [row for row in alike if row.path not in self._paths and self._used.get(row, path) == path]
            same_name = [row for row in moved if row.name == name]
            rows += same_name if same_name or (video.digest, name) in self._listed else moved
        first = min([video.parts[0].span, *(one.span for one in video.failures if one.span)])[0]
        by_delay = [
            (0.0, _by_start(row for row in rows if row.in_players_time)),
            (first, _by_start(row for row in rows if not row.in_players_time)),
        ]
        return replace(video, parts=[self._applied(part, by_delay, path, len(video.parts)) for part in video.parts])

    def save(self, videos: Sequence[VideoCaptions], columns: Sequence[str]) -> None:
        """After the table was written with these, which `apply` gave."""
        earlier = {(row.digest, row.start, row.end): row.by_models for row in self._rows}
        self._aside, self._ours, self._rows = self._unused, list(dict.fromkeys([*self._ours, *columns])), []
        for video in videos:
            known = spelled(str(video.video)), str(whole_path(video.video)), video.digest
            for part in video.parts:
                texts = dict.fromkeys([one_line(part.candidates[0].text), *earlier.get((video.digest, *part.span), ())])
                shown = one_line(part.caption), one_line(part.speech or "")
                row = Row(*known, *part.span, *shown, part.edit, list(texts)[:MOST_MODELS], in_players_time=True)
                self._rows.append(row)
        self._write_record()
        self._index()
        self._used = {row: row.path for row in self._rows}

    def write_aside(self) -> list[str]:
        """Those that no clip has now, for people to see. Gives a note that names them."""
        if not (rows := [row for row in self._unused if row.is_shown]):
            self._folder.remove([self._folder.path / ASIDE])
            return []
        own = list(dict.fromkeys(name for row in rows for name in row.edit.cells))
        lines = [["video", "start", "end", "caption", "speech", *own]]
        for row in rows:
            times = ("" if time is None else str(round(time, 3)) for time in (row.start, row.end))
            texts = map(guarded, (row.edit.caption, row.edit.speech or ""))
            lines.append([guarded(row.name), *times, *texts, *(row.edit.cells.get(name, "") for name in own)])
        self._folder.write_or_keep(self._folder.path / ASIDE, as_csv(lines))
        what = "Corrections whose clips are gone, are cut differently or have lost them, kept aside"
        return counted_note(what, [row.label for row in rows], f"They are in {ASIDE}; delete it to hear no more.")

    @property
    def _unused(self) -> list[Row]:
        return [row for row in (*self._rows, *self._aside) if row.edit and row not in self._used]

    def _match(self, lines: Sequence[Line]) -> tuple[dict[Row, Line], list[Row]]:
        """Each row's line in the table, and new rows for the other lines."""
        written, matched, added = defaultdict[str, list[Row]](list), dict[Row, Line](), []
        for one in _by_start(self._rows):
            written[one.name.strip()].append(one)
        for line in lines:
            if len(rows := written[line.video]) > 1 and line.start is None and line.end is None:
                raise InputError(f"{self._table}: a row of {line.video} has lost its `start` and `end`. Put them back.")
            alike = list(_of_span(rows, line.start, line.end, line.rounding_seconds))
            if row := next((one for one in alike if one not in matched), None):
                matched[row] = line
            else:
                path, edit = str(whole_path(Path(line.video))), Edit(line.caption, None, line.cells)
                row = Row(line.video, path, "", line.start, line.end, edit=edit, applies=not alike)
                added.append(replace(row, in_players_time=bool(self._rows) and self._rows[0].in_players_time))
        return matched, added

    def _take(self, row: Row, line: Line, own_columns: Collection[str], is_old_copy: bool) -> None:
        """What the line no longer has is kept aside, since the table may be a copy from before it was written."""
        caption, speech = row.edit.caption, row.edit.speech
        if line.caption != row.caption:
            caption = "" if line.caption in row.by_models[: None if is_old_copy else 1] else line.caption
        if line.speech is not None and line.speech != row.speech[:MOST_CELL_CHARACTERS].strip():
            speech = row.speech = line.speech + row.speech[MOST_CELL_CHARACTERS:]
        lost_cells = {name: cell for name, cell in row.edit.cells.items() if name not in own_columns}
        if lost := Edit(row.edit.caption if line.caption and not caption else "", None, lost_cells):
            self._aside.append(replace(row, edit=lost, applies=False))
        row.caption, row.edit = line.caption, Edit(caption, speech, line.cells)

    def _applied(self, part: Captioned, by_delay: list[tuple[float, list[Row]]], path: str, parts: int) -> Captioned:
        fitting = (
            row
            for delay, rows in by_delay
            for row in _of_span(rows, part.start_seconds - delay, part.end_seconds - delay, SAME_SECONDS)
            if parts == 1 or row.end is not None
        )
        if not (row := next(fitting, None)):
            return part
        self._used[row] = path
        is_the_models = not row.digest and row.edit.caption == one_line(part.caption)
        return part.edited(replace(row.edit, caption="") if is_the_models else row.edit)

    def _index(self) -> None:
        self._edited, self._used = dict[str, list[Row]](), dict[Row, str]()
        self._listed = {(row.digest, place) for row in self._rows for place in (row.path, row.name)}
        for row in (*self._rows, *self._aside):
            if row.edit and row.applies:
                self._edited.setdefault(row.digest or row.path, []).append(row)

    def _write_record(self) -> None:
        record = {"version": VERSION, "ours": self._ours, "own": self.own_columns}
        for name, rows in {"rows": self._rows, "aside": self._aside}.items():
            record[name] = [vars(row) | {"edit": asdict(row.edit) if row.edit else {}} for row in rows]
        write_text(self._folder.path / RECORD, json.dumps(record))


def _read_record(path: Path) -> tuple[list[Row], list[Row], list[str], list[str]]:
    """The table's rows, the corrections that are kept aside, and Reelcap's and the user's columns."""
    try:
        if (record := json.loads(path.read_bytes()))["version"] > VERSION:
            raise InputError(f"{path.parent}: written by a newer Reelcap. Upgrade, or give another folder.")
        rows, aside = ([Row(**row | {"edit": Edit(**row["edit"])}) for row in record[one]] for one in ("rows", "aside"))
        return rows, aside, record["ours"], record["own"]
    except FileNotFoundError:
        return [], [], [], []
    except RECORD_ERRORS:
        raise InputError(f"{path}: damaged, and it holds the corrections. Restore it, or give another --out.") from None


def _by_start(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: row.start or 0)


def _of_span(rows: Sequence[Row], start: float | None, end: float | None, slack: float) -> Iterator[Row]:
    """Of rows that are in order of their starts. A start that is not given is 0, and any end fits one that is not."""
    first = bisect_left(rows, (start or 0) - slack, key=lambda row: row.start or 0)
    for row in takewhile(lambda one: (one.start or 0) <= (start or 0) + slack, islice(rows, first, None)):
        if end is None or row.end is None or abs(row.end - end) <= slack:
            yield row
