"""A library's folder while a command captions into it: what it refuses to replace, and how each file is written."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from reelcap.data.errors import InputError
from reelcap.pipeline.captioning.request import CaptionRequest
from reelcap.pipeline.captioning.results import Captioned, VideoCaptions
from reelcap.pipeline.features.plan import Failure
from reelcap.pipeline.library.edits.corrections import Corrections
from reelcap.pipeline.library.formats import JSON_TABLE, SHARED_FILES
from reelcap.pipeline.library.listed import ListedVideos
from reelcap.pipeline.library.opening import open_library
from reelcap.pipeline.library.paths import Library
from reelcap.pipeline.library.sidecars import sidecars_for
from reelcap.pipeline.library.tables import as_json
from reelcap.pipeline.log import log
from reelcap.pipeline.storage.output_folder import OutputFolder, unrecorded_outputs


class LibraryFolder:
    """Opening one refuses whatever would cost the user a table, or another video's subtitles."""

    def __init__(
        self, request: CaptionRequest, library: Library, out: Path, formats: Collection[str], guard: OutputFolder
    ) -> None:
        self._request = request
        self._library = library
        self._out = out
        self._guard = guard
        self._timed = request.cutting is not None
        self._shared = {name: out / file for name, file in SHARED_FILES.items() if name in formats}
        """The tables and the page that are to be written, by format."""
        self._sidecars = list(sidecars_for(library, out, formats, speech=bool(request.transcriber)))
        self._table_errors: list[str] = []

        if JSON_TABLE in unrecorded_outputs(out):
            guard.adopt([out / JSON_TABLE])
        self.record, history = open_library(guard)
        self.corrections = Corrections(guard, self.record, history, writes_table="csv" in formats)
        files = [*self._shared.values(), *(path for sidecar in self._sidecars for path in sidecar.paths.values())]
        self._listed = ListedVideos(self.record, files, library.videos, request.model.cache)
        self._in_tables = self._listed.named_in(self._shared.values())
        self._listed.require_none_lost(guard)
        self._require_tables_replaceable()

    def _require_tables_replaceable(self) -> None:
        """Refuse to replace a table or page that may hold somebody's work, unless the history takes that in."""
        guarded = dict(self._shared)
        if self.record.row_ids or not self._shared:
            self.corrections.take_in()
        elif self.corrections.readable_table():
            # The table of a copy without hidden files is taken in when its videos are done. By then the subtitles
            # that were copied with it have been written again without its edits, and so are known to be unedited.
            guarded.pop("csv", None)
        self._guard.require_replaceable(guarded.values())

    def can_write_tables(self, done: Collection[Path]) -> bool:
        """Whether tables are wanted, and all the videos that they have already are done. No run may shorten them."""
        return bool(self._shared) and all(video in done for video in self._in_tables)

    def with_id(self, video: VideoCaptions) -> VideoCaptions:
        """The video with its id in the record, which it is given if it is new."""
        self.record.recognise({video.video: video.digest})
        return replace(video, id=self.record.present[video.video].id)

    def take_in_corrections(self) -> bool:
        """Take in the table, and say whether it had been saved since. One that cannot be read is kept as it is."""
        self._table_errors = []
        try:
            return self.corrections.take_in()
        except InputError as error:
            self._table_errors = [str(error)]
            return False

    def write_sidecars(self, video: VideoCaptions) -> None:
        for sidecar in self._sidecars:
            sidecar.write(video, self._timed, self._guard, self.record)

    def write_tables(
        self, as_captioned: Sequence[VideoCaptions], corrected: Sequence[VideoCaptions], rows: Sequence[Mapping]
    ) -> None:
        """List the videos in the record as they were captioned, and write them corrected. `rows` are those of JSON."""
        self.record.list_videos(as_captioned, self._library, self._timed)
        for path in self._shared.values():
            self.record.set_sources(path, self.record.listed)
        if "csv" in self._shared:
            self.corrections.write_table(corrected, self._timed)
        for name in {"json", "jsonl"} & self._shared.keys():
            self._guard.write_or_keep(self._shared[name], as_json(rows, name))

    def finish(
        self, parts: Sequence[Captioned], failures: Sequence[Failure], done: Collection[Path], notes: Sequence[str]
    ) -> None:
        """Write the page. Then log the run's `notes` with the folder's own, and what was written."""
        tables = list(self._shared.values()) if parts and self.can_write_tables(done) else []
        notes = [*notes, *self._listed.notes(tables), *self.corrections.notes, *self._table_errors]
        if tables and "html" in self._shared:
            self._write_page(parts, failures, notes)
        if self._shared and not self.can_write_tables(done):
            notes.append("The tables stay as they were, until the videos that were left for next time are done.")
        for note in [*notes, *self._guard.notes]:
            log.warning(note)
        written = [str(path) for path in tables if path.name not in self._guard.kept]
        if self._sidecars:
            written.append(f"each video's {' and '.join(sidecar.label for sidecar in self._sidecars)} in {self._out}")
        if parts and written:
            log.info(f"Wrote {', '.join(written)}")

    def _write_page(self, parts: Sequence[Captioned], failures: Sequence[Failure], notes: Sequence[str]) -> None:
        from reelcap.pipeline.library.page import library_page

        reasons = {}
        for path, of_one_video in groupby(failures, lambda failure: failure.path):
            reasons[path] = "; ".join(failure.reason for failure in of_one_video)
        notes = [*self._request.notes, *self._library.notes, *notes, *self._guard.notes]
        page = library_page(parts, reasons, notes, self._request.model.credit, self._out)
        self._guard.write_or_keep(self._shared["html"], page.encode())
