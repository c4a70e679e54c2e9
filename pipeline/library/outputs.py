"""The files of a captioned library, written as its videos are finished."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from data.atomic import encoded
from data.digests import file_digests
from data.errors import InputError
from data.ids import counted_note
from data.paths import whole_path
from data.store.damage import damage_note
from data.video.kinds import notes_on_kinds
from pipeline.backends.backend import cut_note
from pipeline.features.live import DecodedClip
from pipeline.features.plan import Failure
from pipeline.library.driver import SavePicture, forget_model
from pipeline.library.edits.corrections import Corrections
from pipeline.library.index import NO_MATCHES, Matches, read_index, write_index
from pipeline.library.listed import Listed
from pipeline.library.paths import Library, sidecar_names
from pipeline.library.remembered import recall_without_hashing
from pipeline.library.request import CaptionRequest
from pipeline.library.results import Captioned, VideoCaptions
from pipeline.library.subtitles import subtitles
from pipeline.library.tables import PAGE, TABLES, as_json, as_table, as_text, columns_of
from pipeline.log import log
from pipeline.output_folder import OutputFolder, Source, output_folder, unrecorded_outputs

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
        self._shared = {form: out / name for form, name in (TABLES | {"html": PAGE}).items() if form in forms}
        self._listed = Listed(out, self._shared.values(), library, request.model.cache) if self._shared else None
        self._replaced, self._unread_table = set[Path](), list[str]()
        names = {"txt": sidecar_names(library.places)} if "txt" in forms else {}
        names |= {form: sidecar_names(library.places_for(out)) for form in ("srt", "vtt") if form in forms}
        # No subtitles of a person's have such a name.
        self._sidecars = {
            form: {video: out / f"{name}{'.reelcap' * (form != 'txt')}.{form}" for video, name in its.items()}
            for form, its in names.items()
        }
        if request.transcriber and forms:
            self._sidecars |= {
                f"speech.{form}": {
                    video: out / f"{name}.reelcap.speech.{form}"
                    for video, name in sidecar_names(library.places_for(out)).items()
                }
                for form in [form for form in ("srt", "vtt") if form in forms] or ["srt"]
            }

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
            self._as_captioned[video.video] = video
            self._show(video)
        if videos and (start := time.monotonic()) >= self._due:
            self.write_tables()
            self._due = start + _REST * (time.monotonic() - start)

    def add_matches(self, find: Callable[[list[VideoCaptions], Matches], Matches]) -> None:
        """`find` is given the finished videos, and the matches that the folder has from before."""
        self._take_in_corrections()
        self._matches = find(self.videos, self._earlier_matches())
        for video in self._as_captioned.values():
            self._show(video, sidecars=False)

    def _earlier_matches(self) -> Matches:
        return (
            index.matches if self._forms and not self._request.redo and (index := read_index(self._out)) else NO_MATCHES
        )

    def _show(self, captioned: VideoCaptions, sidecars: bool = True) -> None:
        """With its corrections, in the tables to come and in its own files."""
        video = self._corrections.apply(captioned) if self._corrections else captioned
        if self._matches.values:
            matched = [replace(part, match=self._matches.values.get(video.match_key(part))) for part in video.parts]
            video = replace(video, parts=matched)
        self.done[video.video] = video
        for form, paths in self._sidecars.items() if video.parts and sidecars else ():
            if form == "txt":
                text = as_text(video.parts, self._timed)
            elif not form.startswith("speech."):
                text = subtitles([(*part.span, part.caption) for part in video.parts], form)
            elif cues := video.corrected_cues:
                text = subtitles(cues, form.removeprefix("speech."))
            else:
                self._folder.remove([paths[video.video]])
                continue
            source, earlier = _source(video.video, video.digest), self._folder.source_of(paths[video.video])
            if earlier and earlier.digest not in ("", video.digest):
                self._replaced.add(video.video)
            self._folder.write_or_keep(paths[video.video], encoded(text), source)

    def _take_in_corrections(self) -> None:
        """Those that were saved while this run went on. A table that cannot be read is kept as it is."""
        self._unread_table = []
        try:
            if self._corrections is not None and self._corrections.take_in():
                for video in self._as_captioned.values():
                    self._show(video)
        except InputError as error:
            self._unread_table = [str(error)]

    def guard(self, folder: OutputFolder, overwrite: bool) -> None:
        """Refuse now what would cost the user a table, or another video's subtitles."""
        self._folder = folder
        folder.adopt(self._out / name for name in unrecorded_outputs(self._out) if name == TABLES["json"])
        if self._listed and not overwrite:
            self._listed.require_none_lost()
        self._corrections = Corrections(folder, self._videos)
        self._corrections.take_in()
        folder.require_replaceable(self._shared.values())
        each = [(video, path) for paths in self._sidecars.values() for video, path in paths.items()]
        doubtful = [(video, path) for video, path in each if folder.is_of_another_video(path, _source(video))]
        digests = file_digests({video for video, _ in doubtful}, self._request.model.cache)  # it may only have moved
        for video, path in doubtful:
            folder.require_same_video(path, _source(video, digests.get(video, "")))

    @property
    def _has_caught_up(self) -> bool:
        """With the tables and the page that are there, which a run that is stopped must not shorten."""
        return bool(self._listed and self._listed.videos <= self.done.keys())

    def write_tables(self) -> None:
        if not (self._listed and self._corrections is not None and self._has_caught_up and self.parts):
            return
        self._take_in_corrections()
        self._listed.save({path: video.digest for path, video in self.done.items() if video.parts})
        rows = self.rows
        for form in {"json", "jsonl"} & self._shared.keys():
            self._folder.write_or_keep(self._shared[form], as_json(rows, form))
        if (table := self._shared.get("csv")) and not self._unread_table:
            own = self._corrections.own_columns, [part.edit.cells for part in self.parts]
            self._folder.write_or_keep(table, as_table(rows, *own))
            if table.name not in self._folder.kept:
                self._corrections.save(self.videos, columns_of(rows))

    def finish(self) -> None:
        self.write_tables()
        parts, damaged = self.parts, Counter[str]()
        for part in parts:
            damaged[str(part.video)] += part.damaged_frames
        notes = cut_note(sum(part.cut for part in parts), len(parts)) + damage_note(damaged)
        notes += notes_on_kinds({str(video.video): video.kinds for video in self.videos if video.parts})
        if parts and self._listed and self._has_caught_up:
            assert self._corrections is not None
            captioned = [self._as_captioned[video.video] for video in self.videos]
            write_index(
                self._out,
                captioned,
                self._library,
                self._timed,
                self._matches if self._matches.values else self._earlier_matches(),
            )
            notes += [*self._listed.dropped_note(), *self._corrections.notes, *self._corrections.write_aside()]
            self._replaced |= self._listed.replaced(
                {path: video.digest for path, video in self.done.items() if video.parts}
            )
        notes += self._unread_table + counted_note(
            "Other videos than before under the same names, with new captions", sorted(map(str, self._replaced))
        )
        if parts and "html" in self._shared and self._has_caught_up:
            from pipeline.library.page import library_page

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
        if self._listed and not self._has_caught_up:
            notes.append("The tables stay as they were, until the videos that were left for next time are done.")
        for note in [*notes, *(self._folder.notes if self._forms else ())]:
            log.warning(note)
        written = [
            str(path) for path in self._shared.values() if self._has_caught_up and path.name not in self._folder.kept
        ]
        if self._sidecars:
            written.append(f"each video's {' and '.join(f'.{form}' for form in self._sidecars)} in {self._out}")
        if parts and written:
            log.info(f"Wrote {', '.join(written)}")


@contextmanager
def library_outputs(
    request: CaptionRequest, library: Library, out: Path, forms: Collection[str], overwrite: bool
) -> Iterator[Outputs]:
    """The block adds the videos that are not yet `done`. Without `forms`, nothing is written."""
    with ExitStack() as stack:
        folder = stack.enter_context(output_folder(out, "caption", overwrite)) if forms else None
        outputs = Outputs(request, library, out, forms)
        if folder:
            outputs.guard(folder, overwrite)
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


def picture_saver(request: CaptionRequest, library: Library, out: Path) -> SavePicture:
    names = sidecar_names(library.places_for(out))

    def save(clip: DecodedClip, png: bytes) -> Path:
        window = f"-{clip.start_seconds:07.1f}s" if request.cutting else ""
        path = out / f"{names[clip.path]}{window}.reelcap.png"
        digests = file_digests([clip.path] * request.remember, request.model.cache)
        with output_folder(out, "caption") as folder:
            folder.write(path, png, _source(clip.path, digests.get(clip.path, "")))
        return path

    return save


def _source(video: Path, digest: str = "") -> Source:
    return Source(str(whole_path(video)), digest)
