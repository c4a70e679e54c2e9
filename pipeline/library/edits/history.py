"""corrections.jsonl: all that people ever wrote into a library's table. Reelcap only ever adds to it."""

import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from reelcap.data.atomic import encoded, written_aside
from reelcap.data.checksums import RECORD_ERRORS, parse_record
from reelcap.data.errors import InputError
from reelcap.data.spans import Span
from reelcap.pipeline.library.formats import HISTORY

VERSION = 3
"""Versions 1 and 2 were a hidden record of the last table written, which `upgrade` reads."""
SAME_SECONDS = 0.05
"""Clips whose times differ by less are one clip."""
_NUMBER_FIELDS = {"start": (int, float), "end": (int, float), "revision": (int,)}


@dataclass(frozen=True)
class Edit:
    """A text that a person saved in one cell."""

    video: str
    """The video's name at that time."""
    start: float
    end: float
    column: str
    text: str
    video_id: str
    revision: int
    """The revision of the table in which it was saved."""


class History:
    def __init__(self, folder: Path) -> None:
        self.path = folder / HISTORY
        self.edits: list[Edit] = []
        """All the edits, the oldest first."""
        self.revision = 0
        """The revision of a table that is written now. Every edit raises it."""
        self.names: dict[str, str] = {}
        """The latest name of each of several identical files, by id. An old copy of the table has older ones."""
        self._rows: set[str] = set()
        self._by_start: dict[tuple[str, int], list[Edit]] = defaultdict(list)
        self._unsaved: list[dict[str, object]] = []
        for number, line in enumerate(self._saved_lines(), start=1):
            try:
                self._read(line)
            except (*RECORD_ERRORS, OverflowError):
                raise InputError(f"{self.path}, line {number}: not a correction. Mend or remove that line.") from None
        self._unsaved.clear()

    def of_clip(self, video_id: str, span: Span) -> list[Edit]:
        """The edits of one clip, the oldest first."""
        start, end = span
        near = self._by_start.get((video_id, int(start)), ())
        return [edit for edit in near if max(abs(edit.start - start), abs(edit.end - end)) <= SAME_SECONDS]

    def add(self, edit: Edit) -> None:
        for second in {int(edit.start - SAME_SECONDS), int(edit.start + SAME_SECONDS)}:
            self._by_start[edit.video_id, second].append(edit)
        self.revision = max(self.revision, edit.revision) + 1
        self.edits.append(edit)
        self._unsaved.append(vars(edit))

    def add_row(self, text: str) -> None:
        """Keep the whole text of a row that cannot be applied to a clip."""
        if text not in self._rows:
            self._rows.add(text)
            self._unsaved.append({"row": text})

    def add_name(self, video: str, video_id: str) -> None:
        """Keep what one of several identical files is called now."""
        if self.names.get(video_id) != video:
            self.names[video_id] = video
            self._unsaved.append({"video": video, "video_id": video_id})

    def save(self) -> None:
        """Add the new lines to the file.

        A longer copy takes the file's place, so that neither a kill nor a full disk can leave half a line.
        """
        if not self._unsaved:
            return
        stamp = {"added": datetime.now(UTC).isoformat(timespec="seconds"), "version": VERSION}
        lines = self._saved_lines()
        lines += [encoded(json.dumps(fields | stamp, ensure_ascii=False)) for fields in self._unsaved]
        with written_aside(self.path) as aside:
            aside.write_bytes(b"\n".join(lines) + b"\n")
        self._unsaved.clear()

    def _saved_lines(self) -> list[bytes]:
        return self.path.read_bytes().splitlines() if self.path.exists() else []

    def _read(self, line: bytes) -> None:
        """Add what one line of the file says. A person may have changed it, so the type of each value is checked."""
        if not line.strip():
            return
        fields = parse_record(line, self.path, VERSION)
        del fields["version"], fields["added"]
        for name, value in fields.items():
            if type(value) not in _NUMBER_FIELDS.get(name, (str,)):
                raise TypeError(name)
        if "row" in fields:
            self.add_row(fields["row"])
        elif "column" in fields:
            self.add(Edit(**fields))
        else:
            self.add_name(**fields)
