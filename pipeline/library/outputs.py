"""The files of a captioned library, written as its videos are finished."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from reelcap.data.errors import InputError
from reelcap.data.store.damage import damage_note
from reelcap.data.video.kinds import notes_on_kinds
from reelcap.pipeline.captioning.backends.backend import cut_note
from reelcap.pipeline.captioning.driver import forget_model
from reelcap.pipeline.captioning.remembered import recall_without_hashing
from reelcap.pipeline.captioning.request import CaptionRequest
from reelcap.pipeline.captioning.results import Captioned, VideoCaptions
from reelcap.pipeline.features.plan import Failure
from reelcap.pipeline.library.edits.corrections import Corrections
from reelcap.pipeline.library.formats import JSON_TABLE, SHARED_FILES
from reelcap.pipeline.library.listed import Listed
from reelcap.pipeline.library.paths import Library
from reelcap.pipeline.library.record import NO_MATCHES, Matches, VideoRecord
from reelcap.pipeline.library.sidecars import sidecars_for
from reelcap.pipeline.library.tables import as_json
from reelcap.pipeline.library.upgrade import open_library
from reelcap.pipeline.log import log
from reelcap.pipeline.storage.output_folder import OutputFolder, output_folder, unrecorded_outputs

_REST = 20
"""The tables are written whole each time, so the next time waits this many times as long as the last one took."""


class Outputs:
    """Collects the results. `forms` are any of csv, jsonl, json, txt, srt, vtt, html and png."""

    def __init__(self, request: CaptionRequest, library: Library, out: Path, forms: Collection[str]) -> None:
        self._request, self._videos, self._out, self._forms = request, library.videos, out, forms
        self.done: dict[Path, VideoCaptions] = {}
        """With their corrections and matches."""
        self._as_captioned: dict[Path, VideoCaptions] = {}
        self._library, self._matches = library, NO_MATCHES
        self._corrections: Corrections | None = None
        self._timed, self._due = request.cutting is not None, 0.0
        self._shared = {form: out / name for form, name in SHARED_FILES.items() if form in forms}
        self.record = VideoRecord(out)
        self._in_tables: set[Path] = set()
        """The videos that the folder's tables and page have already."""
        self._table_error: list[str] = []
        self._has_news = False
        """Whether a video has been added or changed since the tables were written."""
        self._sidecars = list(sidecars_for(library, out, forms, speech=bool(request.transcriber and forms)))

    @property
    def videos(self) -> list[VideoCaptions]:
        """In the order in which they were named, whatever that in which they were finished."""
        return [self.done[video] for video in self._videos if video in self.done]

    @property
    def left(self) -> list[Path]:
        return [video for video in self._videos if video not in self.done]

    @property
    def has_corrections(self) -> bool:
        return bool(self._corrections)

    @property
    def parts(self) -> list[Captioned]:
        return [part for video in self.videos for part in video.parts]

    @property
    def rows(self) -> list[dict[str, object]]:
        credit = self._request.model.credit
        return [part.row(self._timed, self._request.n_best > 1) | credit for part in self.parts]

    @property
    def failures(self) -> list[Failure]:
        return [failure for video in self.videos for failure in video.failures]

    def add(self, *videos: VideoCaptions) -> None:
        for video in videos:
            if "html" not in self._forms:
                video = replace(video, parts=[replace(part, filmstrip=b"") for part in video.parts])
            if self._forms and video.parts:
                self.record.recognise({video.video: video.digest})
                video = replace(video, id=self.record.present[video.video].id)
            self._as_captioned[video.video] = video
            self._show(video)
        if videos and (start := time.monotonic()) >= self._due:
            self.write_tables()
            self._due = start + _REST * (time.monotonic() - start)

    def add_matches(self, find: Callable[[list[VideoCaptions], Matches], Matches]) -> None:
        """`find` is given the finished videos, and the matches that the folder has from before."""
        self._take_in_corrections()
        self._matches = find(self.videos, NO_MATCHES if self._request.redo else self.record.matches)
        self.record.matches = self._matches
        for video in self._as_captioned.values():
            self._show(video, sidecars=False)

    def _show(self, captioned: VideoCaptions, sidecars: bool = True) -> None:
        """With its corrections, in the tables to come and in its own files."""
        video = self._corrections.apply(captioned) if self._corrections else captioned
        if self._matches.values:
            matched = [replace(part, match=self._matches.values.get(video.match_key(part))) for part in video.parts]
            video = replace(video, parts=matched)
        self.done[video.video] = video
        self._has_news = True
        if video.parts and sidecars:
            for sidecar in self._sidecars:
                sidecar.write(video, self._timed, self._folder, self.record)

    def _take_in_corrections(self) -> None:
        """Take in the table if it was saved while this run went on. One that cannot be read is kept as it is."""
        if self._corrections is None:
            return
        if "csv" in self._forms and self._shared["csv"].exists() and not self.record.row_ids:
            self._corrections.assume_written(self.videos, self._timed)
        self._table_error = []
        try:
            if self._corrections.take_in():
                for video in self._as_captioned.values():
                    self._show(video)
        except InputError as error:
            self._table_error = [str(error)]

    def guard(self, folder: OutputFolder) -> None:
        """Refuse now what would cost the user a table, or another video's subtitles."""
        self._folder = folder
        folder.adopt(self._out / name for name in unrecorded_outputs(self._out) if name == JSON_TABLE)
        self.record, history = open_library(folder)
        self._corrections = Corrections(folder, self.record, history, "csv" in self._forms)
        files = [*self._shared.values(), *(path for kind in self._sidecars for path in kind.paths.values())]
        self._listed = Listed(self.record, files, self._videos, self._request.model.cache)
        self._in_tables = self._listed.videos_in(self._shared.values())
        self._listed.require_none_lost(folder)
        # A table of which nothing is on record waits until its videos are done. By then the subtitles that were copied
        # with it are known to be unedited, and rows without ids have captions to be compared with.
        if self.record.row_ids or not self._shared:
            self._corrections.take_in()
        else:
            self._corrections.require_readable()
        folder.require_replaceable(
            path for form, path in self._shared.items() if form != "csv" or not folder.knows(path)
        )

    @property
    def _has_caught_up(self) -> bool:
        """With the tables and the page that are there, which a run that is stopped must not shorten."""
        return bool(self._shared) and self._in_tables <= self.done.keys()

    def write_tables(self) -> None:
        if self._corrections is None or not (self._has_caught_up and self.parts):
            return
        self._take_in_corrections()
        if not self._has_news:
            return
        captioned = [self._as_captioned[video.video] for video in self.videos if video.parts]
        self.record.list_videos(captioned, self._library, self._timed)
        self.record.files |= {path.name: self.record.listed for path in self._shared.values()}
        if "csv" in self._forms:
            self._corrections.write_table(self.videos, self._timed)
        for form in {"json", "jsonl"} & self._shared.keys():
            self._folder.write_or_keep(self._shared[form], as_json(self.rows, form))
        self._has_news = False

    def finish(self) -> None:
        self.write_tables()
        parts, damaged = self.parts, Counter[str]()
        for part in parts:
            damaged[str(part.video)] += part.damaged_frames
        notes = cut_note(sum(part.cut for part in parts), len(parts)) + damage_note(damaged)
        notes += notes_on_kinds({str(video.video): video.kinds for video in self.videos if video.parts})
        if self._corrections is not None:
            notes += self._listed.notes(self._shared.values() if parts and self._has_caught_up else ())
            notes += self._corrections.notes() + self._table_error
        if parts and "html" in self._shared and self._has_caught_up:
            from reelcap.pipeline.library.page import library_page

            failed = {
                path: "; ".join(one.reason for one in its) for path, its in groupby(self.failures, lambda f: f.path)
            }
            model = self._request.model
            page = library_page(
                parts,
                failed,
                [*self._request.notes, *self._library.notes, *notes, *self._folder.notes],
                model.credit,
                self._out,
            )
            self._folder.write_or_keep(self._shared["html"], page.encode())
        if self._shared and not self._has_caught_up:
            notes.append("The tables stay as they were, until the videos that were left for next time are done.")
        for note in [*notes, *(self._folder.notes if self._forms else ())]:
            log.warning(note)
        written = [
            str(path) for path in self._shared.values() if self._has_caught_up and path.name not in self._folder.kept
        ]
        if self._sidecars:
            written.append(f"each video's {' and '.join(kind.label for kind in self._sidecars)} in {self._out}")
        if parts and written:
            log.info(f"Wrote {', '.join(written)}")


@contextmanager
def library_outputs(
    request: CaptionRequest, library: Library, out: Path, forms: Collection[str], overwrite: bool
) -> Iterator[Outputs]:
    """The block adds the videos that are not yet `done`. Without `forms`, nothing is written."""
    with ExitStack() as stack:
        outputs = Outputs(request, library, out, forms)
        if forms:
            outputs.guard(stack.enter_context(output_folder(out, "caption", overwrite)))
            stack.callback(outputs.record.save)
        for note in [*request.notes, *library.notes]:
            log.warning(note)
        if "png" not in forms and (earlier := recall_without_hashing(request, library.videos)):
            log.info(
                f"{len(earlier):,} of {len(library.videos):,} videos were captioned before, and are not done again."
            )
            outputs.add(*earlier)
        stack.callback(forget_model)
        try:
            yield outputs
        except BaseException:
            outputs.write_tables()
            raise
        outputs.finish()
