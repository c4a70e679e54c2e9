"""The results of captioning a library, which are collected and written as its videos are finished."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from reelcap.data.store.damage import damage_note
from reelcap.data.video.kinds import notes_on_kinds
from reelcap.pipeline.captioning.backends.backend import cut_note
from reelcap.pipeline.captioning.driver import forget_model
from reelcap.pipeline.captioning.remembered import recall_without_hashing
from reelcap.pipeline.captioning.request import CaptionRequest
from reelcap.pipeline.captioning.results import Captioned, VideoCaptions, notes_on_asking
from reelcap.pipeline.features.plan import Failure
from reelcap.pipeline.library.folder import LibraryFolder
from reelcap.pipeline.library.paths import Library
from reelcap.pipeline.library.record import NO_MATCHES, Matches, VideoRecord
from reelcap.pipeline.log import log
from reelcap.pipeline.storage.output_folder import output_folder

_REST_FACTOR = 20
"""The tables are written whole each time, so the next time waits this many times as long as the last one took."""


class Outputs:
    """The finished videos with their corrections and matches, which it passes on to the folder if there is one."""

    def __init__(
        self, request: CaptionRequest, videos: list[Path], folder: LibraryFolder | None, keeps_filmstrips: bool
    ) -> None:
        self._request = request
        self._videos = videos
        self._folder = folder
        self._keeps_filmstrips = keeps_filmstrips
        self.done: dict[Path, VideoCaptions] = {}
        """The finished videos, with their corrections and matches."""
        self._as_captioned: dict[Path, VideoCaptions] = {}
        self._matches = NO_MATCHES
        self._tables_due = 0.0
        self._has_news = False
        """Whether a video has been added or changed since the tables were written."""

    @property
    def videos(self) -> list[VideoCaptions]:
        """The finished videos, in the order in which they were named."""
        return [self.done[video] for video in self._videos if video in self.done]

    @property
    def left(self) -> list[Path]:
        """The videos that are not finished."""
        return [video for video in self._videos if video not in self.done]

    @property
    def record(self) -> VideoRecord | None:
        return self._folder.record if self._folder else None

    @property
    def has_corrections(self) -> bool:
        return bool(self._folder and self._folder.corrections)

    @property
    def parts(self) -> list[Captioned]:
        return [part for video in self.videos for part in video.parts]

    @property
    def rows(self) -> list[dict[str, object]]:
        """The clips as `--json` prints them."""
        timed = self._request.cutting is not None
        credit = self._request.model.credit
        rows = []
        for part in self.parts:
            row = part.row(timed, ranked=self._request.n_best > 1) | credit
            if part.prompt:
                row["prompt"] = part.prompt
            rows.append(row)
        return rows

    @property
    def failures(self) -> list[Failure]:
        return [failure for video in self.videos for failure in video.failures]

    def add(self, *videos: VideoCaptions) -> None:
        """Take finished videos and write their sidecars, and the tables if those are due."""
        for video in videos:
            if not self._keeps_filmstrips:
                video = replace(video, parts=[replace(part, filmstrip=b"") for part in video.parts])
            if self._folder and video.parts:
                video = self._folder.with_id(video)
            self._as_captioned[video.video] = video
            self._correct_and_write(video)
        start = time.monotonic()
        if videos and start >= self._tables_due:
            self.write_tables()
            self._tables_due = start + _REST_FACTOR * (time.monotonic() - start)

    def add_matches(self, find: Callable[[list[VideoCaptions], Matches], Matches]) -> None:
        """Give each clip its match. `find` gets the finished videos, and the matches that the folder has already."""
        self._take_in_corrections()
        earlier = self.record.matches if self.record and not self._request.redo else NO_MATCHES
        self._matches = find(self.videos, earlier)
        if self.record:
            self.record.matches = self._matches
        for video in self._as_captioned.values():
            self._correct(video)

    def write_tables(self) -> None:
        """Write the tables if they have news, unless that would shorten them."""
        if not (self._folder and self._folder.can_write_tables(self.done) and self.parts):
            return
        self._take_in_corrections()
        if self._has_news:
            as_captioned = [self._as_captioned[video.video] for video in self.videos if video.parts]
            self._folder.write_tables(as_captioned, self.videos, self.rows)
            self._has_news = False

    def finish(self) -> None:
        """Write the tables and the page, and log the notes."""
        self.write_tables()
        parts = self.parts
        damaged = Counter[str]()
        for part in parts:
            damaged[str(part.video)] += part.damaged_frames
        notes = cut_note(sum(part.cut for part in parts), len(parts)) + damage_note(damaged)
        notes += notes_on_asking(parts, self._request.model.credit)
        notes += notes_on_kinds({str(video.video): video.kinds for video in self.videos if video.parts})
        if self._folder:
            self._folder.finish(parts, self.failures, self.done, notes)
        else:
            for note in notes:
                log.warning(note)

    def _take_in_corrections(self) -> None:
        """Correct every video again if the table was saved while this run went on."""
        if self._folder and self._folder.take_in_corrections():
            for video in self._as_captioned.values():
                self._correct_and_write(video)

    def _correct_and_write(self, video: VideoCaptions) -> None:
        self._correct(video)
        if self._folder and video.parts:
            self._folder.write_sidecars(self.done[video.video])

    def _correct(self, video: VideoCaptions) -> None:
        """Put a video, as the model captioned it, into `done` with its corrections and matches."""
        if self._folder and self._folder.corrections:
            video = self._folder.corrections.apply(video)
        if self._matches.values:
            parts = [replace(part, match=self._matches.values.get(video.match_key(part))) for part in video.parts]
            video = replace(video, parts=parts)
        self.done[video.video] = video
        self._has_news = True


@contextmanager
def library_outputs(
    request: CaptionRequest, library: Library, out: Path, formats: Collection[str], overwrite: bool
) -> Iterator[Outputs]:
    """Outputs that have the remembered videos, and to which the block adds the rest.

    They are written to `out` in `formats`, which are names in `FORMATS`. Without any, nothing is written.
    """
    with ExitStack() as stack:
        folder = None
        if formats:
            guard = stack.enter_context(output_folder(out, "caption", overwrite))
            folder = LibraryFolder(request, library, out, formats, guard)
            stack.callback(folder.record.save)
        outputs = Outputs(request, library.videos, folder, keeps_filmstrips="html" in formats)
        for note in [*request.notes, *library.notes]:
            log.warning(note)
        if "png" not in formats and (earlier := recall_without_hashing(request, library.videos)):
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
