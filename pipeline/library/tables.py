"""Captions as the files of `--write`, each of which is also a caption file to train on; and which videos they list."""

import csv
import io
import json
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from data.atomic import encoded, json_bytes, write_text
from data.captions.values import spelled
from data.checksums import RECORD_ERRORS
from data.digests import file_digests
from data.errors import InputError
from data.ids import counted_note, some
from data.paths import whole_path
from data.text.cells import guarded, unguarded
from pipeline.library.paths import Library
from pipeline.library.results import Captioned

TABLES, PAGE = {form: f"captions.{form}" for form in ("csv", "jsonl", "json")}, "library.html"
LISTED, VERSION = ".reelcap-videos.json", 1


def as_table(rows: Sequence[Mapping[str, object]], form: str, timed: bool) -> bytes:
    if form == "json":
        return json_bytes(rows)
    if form == "jsonl":
        return encoded("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
    columns = ["video", *(["start", "end"] if timed else []), "caption", *(["cut"] * any("cut" in row for row in rows))]
    text = io.StringIO()
    cells = (
        [guarded(spelled(str(row[name])) if name == "video" else str(row.get(name, ""))) for name in columns]
        for row in rows
    )
    csv.writer(text).writerows([columns, *cells])
    return text.getvalue().encode("utf-8-sig")  # without the byte-order mark, Excel misreads UTF-8


def as_text(parts: Sequence[Captioned], timed: bool) -> str:
    """A line for each part of one video. Times go before it as Charades-STA writes them."""
    times = (f"{part.start_seconds:.3f} {part.end_seconds:.3f}##" * timed for part in parts)
    return "".join(f"{span}{part.caption}\n" for span, part in zip(times, parts, strict=True))


class Listed:
    """The videos in a folder's tables and page, which new ones must not lose."""

    def __init__(self, out: Path, library: Library, cache: Path, refuse: bool) -> None:
        self._out, earlier = out, _listed_in(out)
        present = {whole_path(video): video for video in library.videos}
        self.videos = {present[path] for path in earlier.keys() & present}
        """Those of `library`."""
        self._absent = {path: digest for path, digest in earlier.items() if path not in present}
        if not self._absent:
            return
        others = [path for path in self._absent if not library.has_lost(path)]
        # What is still in its place is another library's, which needs no hashing to tell. The rest may have moved.
        real = set(map(os.path.realpath, present))
        lost = [path for path in others if path.exists() and os.path.realpath(path) not in real]
        if not lost:
            digests = file_digests([video for video in library.videos if video not in self.videos], cache)
            known = set(self._absent.values())
            self.videos |= {video for video, digest in digests.items() if digest in known}
            here = set(digests.values())
            lost = [path for path in others if not path.exists() and self._absent[path] not in here]
        if lost and refuse:
            raise InputError(
                f"{out}: holds the captions of other videos, which would be lost ({some(map(str, lost))}). "
                "Name those videos too, give another --out, or add --overwrite to replace them."
            )

    def save(self, digests: Mapping[Path, str]) -> None:
        videos = {str(whole_path(video)): digest for video, digest in digests.items()}
        write_text(self._out / LISTED, json.dumps({"version": VERSION, "videos": videos}))

    def dropped_note(self, digests: Collection[str]) -> list[str]:
        gone = [str(path) for path, digest in self._absent.items() if digest not in digests and not path.exists()]
        return counted_note("Videos that are gone, and are no longer listed", gone)


def _listed_in(out: Path) -> dict[Path, str]:
    """Each one's digest, by its absolute path."""
    if not any((out / name).exists() for name in (*TABLES.values(), PAGE)):
        return {}
    with suppress(OSError, *RECORD_ERRORS):
        return {Path(path): digest for path, digest in json.loads((out / LISTED).read_bytes())["videos"].items()}
    for form, name in TABLES.items():  # of a release that kept no such record
        with suppress(OSError, csv.Error, *RECORD_ERRORS), (out / name).open(encoding="utf-8-sig", newline="") as file:
            rows = (
                csv.DictReader(file) if form == "csv" else json.load(file) if form == "json" else map(json.loads, file)
            )
            return {whole_path(Path(unguarded(row["video"]))): "" for row in rows}
    return {}
