"""Which videos a folder's tables and page list, so that no new table loses the rows of another library."""

import csv
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from data.atomic import write_text
from data.checksums import RECORD_ERRORS
from data.digests import file_digests
from data.errors import InputError
from data.ids import counted_note, some
from data.paths import whole_path
from data.text.cells import unguarded
from pipeline.library.paths import Library

RECORD, VERSION = ".reelcap-videos.json", 1


class Row(NamedTuple):
    """A video that a table lists. Of a table from before this record, only the path in its cell is known."""

    path: str
    digest: str = ""
    root: str = ""
    """The folder that was named, or else the video's own."""


class Listed:
    """For a command that is about to replace `tables`, which lie in `out`, with those of `library`."""

    def __init__(self, out: Path, tables: Iterable[Path], library: Library, cache: Path) -> None:
        self._out, self._names, self._library = out, [table.name for table in tables], library
        self._record = _read_record(out / RECORD)
        existing = (name for name in self._names if (out / name).exists())
        self._rows = {row for name in existing for row in self._record.get(name) or _rows_in(out / name)}
        self._found = _find(self._rows, library.videos, cache)
        self.videos = set(self._found.values())
        """Those of the library that are listed already."""

    def require_none_lost(self) -> None:
        """A row may go only if its video was deleted from a folder of which others are still in the library."""
        continued = {row.root for row in self._found if row.root}
        absent = self._rows - self._found.keys()
        if lost := sorted(row.path for row in absent if row.root not in continued or Path(row.path).exists()):
            raise InputError(
                f"{self._out}: holds the captions of other videos, which would be lost ({some(lost)}). "
                "Name those videos too, give another --out, or add --overwrite to replace them."
            )

    def save(self, digests: Mapping[Path, str]) -> None:
        rows = [
            Row(str(whole_path(video)), digest, str(self._library.roots[video])) for video, digest in digests.items()
        ]
        tables = self._record | dict.fromkeys(self._names, rows)
        write_text(self._out / RECORD, json.dumps({"version": VERSION, "tables": tables}))

    def dropped_note(self) -> list[str]:
        return counted_note(
            "Videos that are no longer listed", sorted({row.path for row in self._rows - self._found.keys()})
        )

    def replaced(self, digests: Mapping[Path, str]) -> set[Path]:
        """The videos whose paths had another content when they were listed."""
        return {
            video for row, video in self._found.items() if row.digest and digests.get(video, row.digest) != row.digest
        }


def _find(rows: set[Row], videos: list[Path], cache: Path) -> dict[Row, Path]:
    """The video that each row is of: by its path, or else by its content, if it was moved or copied."""
    paths = {whole_path(video): video for video in videos} if rows else {}
    if any(not row.digest for row in rows):  # such a path may be relative to any working directory
        paths |= {
            Path(*path.parts[start:]): video for path, video in paths.items() for start in range(1, len(path.parts))
        }
    found = {
        row: video for row in rows if (video := paths.get(Path(row.path)) or paths.get(whole_path(Path(row.path))))
    }
    if not (absent := [row for row in rows if row not in found and row.digest]):
        return found
    new = set(videos) - set(found.values())
    if all(Path(row.path).exists() for row in absent):  # only copies are possible, so another library is soon refused
        names = {Path(row.path).name for row in absent}
        new = {video for video in new if video.name in names}
    by_digest = {digest: video for video, digest in file_digests(new, cache).items()}
    return found | {row: by_digest[row.digest] for row in absent if row.digest in by_digest}


def _read_record(path: Path) -> dict[str, list[Row]]:
    with suppress(OSError, *RECORD_ERRORS):
        if (record := json.loads(path.read_bytes()))["version"] > VERSION:
            raise InputError(f"{path.parent}: written by a newer Reelcap. Upgrade, or give another folder.")
        return {name: [Row(*row) for row in rows] for name, rows in record["tables"].items()}
    return {}


def _rows_in(table: Path) -> list[Row]:
    """For one that is not in the record. A video is named as `video`, or on an earlier release's page as `id`."""
    with suppress(OSError, csv.Error, *RECORD_ERRORS):
        text = table.read_text(encoding="utf-8-sig")
        if table.suffix == ".csv":
            return [Row(unguarded(row["video"])) for row in csv.DictReader(text.splitlines(keepends=True))]
        return [Row(json.loads(name)) for name in re.findall(r'"(?:video|id)": ("(?:[^"\\]|\\.)*")', text)]
    return []
