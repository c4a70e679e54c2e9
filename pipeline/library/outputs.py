"""The files of a captioned library, written as its videos are finished."""

import time
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from data.atomic import encoded, require_folder
from data.errors import InputError
from data.store.damage import damage_note
from pipeline.captioning.paths import sidecar_names, subtitle_names
from pipeline.captioning.results import Captioned, cut_note
from pipeline.features.plan import Failure
from pipeline.library import tables
from pipeline.library.job import CaptionJob
from pipeline.library.own_files import OwnFiles, kept_note
from pipeline.library.remembered import VideoCaptions
from pipeline.library.subtitles import subtitles

PAGE = "library.html"
_TABLES = {form: f"captions.{form}" for form in ("csv", "jsonl", "json")}
_REST = 20
"""The tables are written whole each time, so the next time waits this many times as long as the last one took."""


class Outputs:
    """`forms` are any of csv, jsonl, json, txt, srt, vtt and html. `places` is what `video_places` gives."""

    def __init__(
        self, job: CaptionJob, places: Mapping[Path, Path], out: Path, forms: Collection[str], overwrite: bool
    ) -> None:
        self._job, self._forms, self._timed = job, forms, job.cutting is not None
        self._names, self._sidecars = subtitle_names(places), sidecar_names(places)
        self.done: dict[Path, VideoCaptions] = {}
        self._kept: dict[str, None] = {}
        self._due = 0.0
        if forms:
            require_folder(out)
        self._files = OwnFiles(out, overwrite) if forms else None
        self._shared = [name for form, name in (_TABLES | {"html": PAGE}).items() if form in forms]
        for name in self._shared:
            if self._files and not self._files.may_replace(name):
                raise InputError(
                    f"{out / name}: is not as Reelcap wrote it, so it may hold your corrections. Move it, give "
                    "another --out, or add --overwrite to replace it."
                )

    @property
    def parts(self) -> list[Captioned]:
        """In the order of the videos, whatever that in which they were finished."""
        return [part for video in self._names if video in self.done for part in self.done[video].parts]

    @property
    def rows(self) -> list[dict[str, object]]:
        return [part.row(self._timed, self._job.n_best > 1) for part in self.parts]

    @property
    def failures(self) -> list[Failure]:
        return [failure for video in self._names if video in self.done and (failure := self.done[video].failure)]

    @property
    def notes(self) -> list[str]:
        parts, kept = self.parts, self._kept
        damaged: Counter[str] = Counter()
        for part in parts:
            damaged[str(part.video)] += part.damaged_frames
        return (
            cut_note(sum(part.candidates[0].cut for part in parts), len(parts)) + damage_note(damaged) + kept_note(kept)
        )

    def add(self, *videos: VideoCaptions) -> None:
        for video in videos:
            if "html" not in self._forms:
                video = replace(video, parts=[replace(part, filmstrip=b"") for part in video.parts])
            self.done[video.video] = video
            if video.parts:
                self._write_own(video)
        if videos and (start := time.monotonic()) >= self._due:
            self.write_tables()
            self._due = start + _REST * (time.monotonic() - start)

    def write_tables(self) -> None:
        if not (wanted := _TABLES.keys() & self._forms) or not (rows := self.rows):
            return
        if "csv" in wanted:
            self._write(_TABLES["csv"], tables.as_csv(rows, self._timed))
        if "jsonl" in wanted:
            self._write(_TABLES["jsonl"], tables.as_jsonl(rows))
        if "json" in wanted:
            self._write(_TABLES["json"], tables.as_json(rows))

    def finish(self) -> list[str]:
        """Returns what was written, in words."""
        self.write_tables()
        if not self._files or not (parts := self.parts):
            return []
        if "html" in self._forms:
            from pipeline.report.library import library_page

            failed = {failure.path: failure.reason for failure in self.failures}
            self._write(PAGE, library_page(parts, failed, [*self._job.notes, *self.notes]).encode())
        folder, each = self._files.folder, [f".{form}" for form in ("txt", "srt", "vtt") if form in self._forms]
        shared = [str(folder / name) for name in self._shared if name not in self._kept]
        return shared + [f"each video's {' and '.join(each)} in {folder}"] * bool(each)

    def _write_own(self, video: VideoCaptions) -> None:
        if "txt" in self._forms:
            self._write(f"{self._sidecars[video.video]}.txt", tables.as_text(video.parts, self._timed))
        cues = [(part.start_seconds, part.end_seconds, part.caption) for part in video.parts]
        for form in ("srt", "vtt"):
            if form in self._forms:  # under a name that no subtitles of a person's have
                self._write(f"{self._names[video.video]}.reelcap.{form}", encoded(subtitles(cues, form)))

    def _write(self, name: str, content: bytes) -> None:
        if self._files and not self._files.write(name, content):
            self._kept[name] = None
