"""The one path of captioning, for the command, the flow and `reelcap.load`:

    videos -> remembered? -> what the back end must see -> back end -> remember

The model is loaded only if some video needs it.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from reelcap.data.digests import Hashed, hashed_files
from reelcap.data.ids import counted_note
from reelcap.data.spans import Cue
from reelcap.pipeline.captioning.backends.model import Model
from reelcap.pipeline.captioning.loaded_backend import LoadedBackend, SavePicture
from reelcap.pipeline.captioning.remembered import (
    forget_replies,
    has_wrong_captions,
    is_outdated,
    keep_reply,
    recall,
    recall_begun,
    released_clips,
    remember,
)
from reelcap.pipeline.captioning.request import CaptionRequest
from reelcap.pipeline.captioning.results import Captioned, VideoCaptions
from reelcap.pipeline.captioning.speech.cues import words_within
from reelcap.pipeline.captioning.speech.transcripts import forget_whisper
from reelcap.pipeline.devices.made import devices_used
from reelcap.pipeline.features.live import Video
from reelcap.pipeline.features.plan import Failure
from reelcap.pipeline.log import log
from reelcap.pipeline.settings.extract import GROUP_SIZE
from reelcap.pipeline.storage.readings import video_readings

LARGEST_GROUP = 2048
OnResult = Callable[[Captioned | VideoCaptions], None]


def caption_each(
    request: CaptionRequest,
    videos: Sequence[Path],
    save_picture: SavePicture | None = None,
    loaded: LoadedBackend | None = None,
) -> Generator[Captioned | VideoCaptions, None, None]:
    """Caption the videos in order. It gives each of a video's clips as it is finished, and then the whole video.

    Pictures need the model, so with `save_picture` nothing is recalled.
    """
    for paths in in_groups(videos, request.model.settings.extract.group_size):
        group = _Group(request, paths, recalls=not save_picture)
        results: Iterable[Captioned | Failure] = ()
        if group.new:
            backend = loaded or _kept_loaded(request.model)
            results = backend.caption(request, group.new, save_picture, group.begun, group.cues_of, group.keep)
        by_video = groupby(results, _video_of)
        for path in paths:
            if path in group.recalled:
                yield from group.finish(path, group.recalled[path].parts)
            else:
                _, clips = next(by_video)
                yield from group.finish(path, clips)


def caption_group(
    request: CaptionRequest, videos: Sequence[Path], on_result: OnResult | None = None
) -> list[VideoCaptions]:
    """Caption the videos in a worker, which can only send each result to `on_result` and return the finished videos."""
    done = []
    with devices_used() as devices:
        for result in caption_each(request, videos):
            if isinstance(result, VideoCaptions):
                result = replace(result, devices=devices)
                done.append(result)
            if on_result:
                on_result(result)
    return done


def in_groups(videos: Sequence[Path], fixed_size: int = 0) -> Iterator[Sequence[Path]]:
    """The videos in groups of `fixed_size`, or else in groups that start small and grow.

    A large group is slow to start, since it is hashed first. A small one often leaves its decoders idle at its end.
    """
    done = 0
    while done < len(videos):
        size = fixed_size or min(max(GROUP_SIZE, done), LARGEST_GROUP)
        yield videos[done : done + size]
        done += size


class _Speech(NamedTuple):
    cues: Sequence[Cue]
    fault: str = ""
    """Why the rest could not be heard, if the sound is damaged."""


class _Group:
    """Videos that are hashed and decoded together, with what the cache remembers of each."""

    def __init__(self, request: CaptionRequest, paths: Sequence[Path], recalls: bool) -> None:
        cache = request.model.cache
        self._request = request
        self._files: Mapping[Path, Hashed] = hashed_files(paths, cache) if request.remember else {}
        self._readings, _ = video_readings(self._files, cache, request.model.settings.extract)
        self._speech: dict[Path, _Speech] = {}
        self.recalled = recall(request, self._readings) if recalls else {}
        """The videos that were finished before."""
        left = {path: reading for path, reading in self._readings.items() if path not in self.recalled}
        self.begun = recall_begun(request, left) if recalls else {}
        """The finished clips of the other videos."""
        self.new = [
            Video(path, request.cutting_of(path), self._files.get(path)) for path in paths if path not in self.recalled
        ]
        """The videos that must be decoded."""
        outdated = [str(path) for path, reading in left.items() if is_outdated(request, path, reading)]
        wrong = [str(path) for path, reading in left.items() if has_wrong_captions(request, path, reading)]
        notes = counted_note("Videos that this Reelcap reads in a new way, captioned again", outdated)
        notes += counted_note("Videos with a remembered answer that is no caption, which is asked for again", wrong)
        released = [str(path) for path, reading in left.items() if recalls and released_clips(request, path, reading)]
        notes += counted_note("Videos whose shots or speech are checked; only changed clips are captioned", released)
        for note in notes:
            log.warning(note)
        if request.redo:
            forget_replies(request, left)

    def keep(self, part: Captioned) -> None:
        """Keep a caption that has come before its turn, in case the run stops."""
        if part.video in self._readings:
            keep_reply(self._request, self._readings[part.video], part)

    def cues_of(self, path: Path) -> Sequence[Cue]:
        """What is said in a video. It is recalled or transcribed when that is first asked."""
        if path not in self._speech:
            transcriber = self._request.transcriber
            assert transcriber
            reading = self._readings.get(path)
            redo = self._request.redo
            if reading and not redo and (cues := transcriber.recall(reading)) is not None:
                self._speech[path] = _Speech(cues)
            else:
                self._speech[path] = _Speech(*transcriber.transcribe(path, reading, redo))
        return self._speech[path].cues

    def finish(self, path: Path, results: Iterable[Captioned | Failure]) -> Iterator[Captioned | VideoCaptions]:
        """Pass on a video's clips as they come, and then the whole. They are remembered even if this is stopped."""
        parts = []
        failures = []
        is_whole = False
        try:
            for result in results:
                if isinstance(result, Failure):
                    failures.append(result)
                    continue
                parts.append(result)
                if self._request.transcriber:
                    result = replace(result, speech=words_within(self.cues_of(path), *result.span))
                yield result
            is_whole = not failures
        finally:
            if path not in self.recalled and (parts or failures) and path in self._readings:
                # A released clip has the words that its model was told, and waits in its own record to be checked.
                checked = {span: part for span, part in self.begun.get(path, {}).items() if part.speech is None}
                so_far = checked | {part.span: part for part in parts}
                kept = parts if is_whole else list(so_far.values())
                remember(self._request, path, self._readings[path], kept, is_whole)
        yield self._whole_video(path, parts, failures)

    def _whole_video(self, path: Path, parts: list[Captioned], failures: list[Failure]) -> VideoCaptions:
        """A finished video, with its digest, its key and its speech."""
        video = VideoCaptions(path, parts, failures, self._files[path].digest if path in self._files else "")
        if reading := self._readings.get(path):
            video = replace(video, key=reading.key, kinds=reading.kinds)
        if self._request.transcriber and parts:
            video = video.with_speech(self.cues_of(path))
            fault = self._speech[path].fault
            if fault and not failures:
                video = replace(video, failures=[Failure(path.stem, str(path), f"not all of it was heard: {fault}")])
        return video


def _video_of(result: Captioned | Failure) -> Path:
    return Path(result.path) if isinstance(result, Failure) else result.video


_loaded: dict[str, LoadedBackend] = {}


def _kept_loaded(model: Model) -> LoadedBackend:
    """The model's back end. A process keeps the last one loaded, for the next task of the same flow."""
    key = repr((model, model.settings))
    if not (backend := _loaded.get(key)):
        _loaded.clear()
        backend = _loaded[key] = LoadedBackend(model)
    return backend


def forget_model() -> None:
    """Free the back end and the Whisper that this process keeps loaded."""
    _loaded.clear()
    forget_whisper()
