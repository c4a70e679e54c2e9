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


@dataclass(frozen=True)
class Entry:
    """A text that a person saved in one cell."""

    video: str
    """The video's name at that time."""
    start: float
    end: float
    column: str
    text: str
    video_id: str
    revision: int
    """That of the table in which it was saved."""


class History:
    def __init__(self, folder: Path) -> None:
        self.path = folder / HISTORY
        self.entries: list[Entry] = []
        """The oldest first."""
        self.revision = 0
        """That of a table written now. It is above every entry's."""
        self.names: dict[str, str] = {}
        """The latest name of each of several identical files, by id. An old copy of the table has older ones."""
        self._rows: set[str] = set()
        self._by_start: dict[tuple[str, int], list[Entry]] = defaultdict(list)
        self._unsaved: list[dict[str, object]] = []
        for number, line in enumerate(self._saved().splitlines(), start=1):
            try:
                self._read(line)
            except RECORD_ERRORS:
                raise InputError(f"{self.path}, line {number}: not a correction. Mend or remove that line.") from None
        self._unsaved.clear()

    def of_clip(self, video_id: str, span: Span) -> list[Entry]:
        near = self._by_start.get((video_id, int(span[0])), ())
        return [one for one in near if max(abs(one.start - span[0]), abs(one.end - span[1])) <= SAME_SECONDS]

    def add(self, entry: Entry) -> None:
        for second in {int(entry.start - SAME_SECONDS), int(entry.start + SAME_SECONDS)}:
            self._by_start[entry.video_id, second].append(entry)
        self.revision = max(self.revision, entry.revision + 1)
        self.entries.append(entry)
        self._unsaved.append(vars(entry))

    def add_row(self, text: str) -> None:
        """Keep the whole text of a row that belongs to no clip."""
        if text not in self._rows:
            self._rows.add(text)
            self._unsaved.append({"row": text})

    def add_name(self, video: str, video_id: str) -> None:
        if self.names.get(video_id) != video:
            self.names[video_id] = video
            self._unsaved.append({"video": video, "video_id": video_id})

    def save(self) -> None:
        """A longer copy takes the file's place, so that neither a kill nor a full disk can leave half a line."""
        if not self._unsaved:
            return
        stamp = {"added": datetime.now(UTC).isoformat(timespec="seconds"), "version": VERSION}
        lines = self._saved().splitlines()
        lines += [encoded(json.dumps(fields | stamp, ensure_ascii=False)) for fields in self._unsaved]
        with written_aside(self.path) as aside:
            aside.write_bytes(b"\n".join(lines) + b"\n")
        self._unsaved.clear()

    def _saved(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def _read(self, line: bytes) -> None:
        if not line.strip():
            return
        fields = parse_record(line, self.path, VERSION)
        del fields["version"], fields["added"]
        if "row" in fields:
            self.add_row(fields["row"])
        elif "column" in fields:
            self.add(Entry(**fields))
        else:
            self.add_name(**fields)
