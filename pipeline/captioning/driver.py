"""The one path of captioning, for the command, the flow and `reelcap.load`:

    videos -> remembered? -> what the back end must see -> back end -> remember

The model is loaded only if some video needs it.
"""

import functools
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from reelcap.data.digests import Hashed, hashed_files
from reelcap.data.errors import InputError
from reelcap.data.ids import counted_note
from reelcap.data.spans import Cue, Span
from reelcap.pipeline.captioning.backends.backend import Backend, Candidate, NoCaption
from reelcap.pipeline.captioning.backends.model import Model
from reelcap.pipeline.captioning.remembered import is_outdated, recall, recall_begun, remember
from reelcap.pipeline.captioning.request import CaptionRequest
from reelcap.pipeline.captioning.results import Captioned, VideoCaptions
from reelcap.pipeline.captioning.speech.cues import words_within
from reelcap.pipeline.captioning.speech.transcripts import forget_whisper
from reelcap.pipeline.devices.made import devices_used
from reelcap.pipeline.features.live import DecodedClip, Video, ahead, features_of, frames_of, load_networks
from reelcap.pipeline.features.plan import Failure
from reelcap.pipeline.log import log
from reelcap.pipeline.settings.extract import GROUP_SIZE
from reelcap.pipeline.storage.readings import Reading, video_readings

LARGEST_GROUP, MOST_FRAMES = 2048, 1000
BATCH_SECONDS = 2.0
T = TypeVar("T")
Hear = Callable[[Path], tuple[Sequence[Cue], str]]
"""Gives a video's cues of speech, and why the rest cannot be heard if it is damaged."""
OnResult = Callable[[Captioned | VideoCaptions], None]
SavePicture = Callable[[DecodedClip, bytes], Path]
"""Writes the PNG that explains a clip's caption, and says where."""


class LoadedBackend:
    """A back end, with the extractors that make what it must see. Several threads may use one at once."""

    def __init__(self, model: Model) -> None:
        self.model, self.backend = model, model.load()
        if not isinstance(self.backend, Backend):
            raise InputError(f"The `build` of {model.settings.model} must give a reelcap.Backend.")
        if not (1 <= self.backend.frames <= MOST_FRAMES and self.backend.short_side >= 16):
            raise InputError(
                f"{model.settings.model} needs 1 to {MOST_FRAMES:,} `frames`, and a `short_side` of 16 or more."
            )
        streams = self.backend.streams
        self.networks = load_networks(streams, model.settings.extract, model.cache) if streams else []
        self._calling = threading.Lock()  # an explanation records whatever passes through the network

    def caption(
        self,
        request: CaptionRequest,
        videos: Sequence[Video],
        save_picture: SavePicture | None,
        begun: Mapping[Path, Mapping[Span, Captioned]],
        hear: Hear,
    ) -> Iterator[Captioned | Failure]:
        """In order, and without asking again for the clips that are in `begun`. The next are decoded meanwhile."""
        self._require_able(request, explains=bool(save_picture))
        backend, extract = self.backend, self.model.settings.extract
        if self.networks:
            decoded = features_of(videos, self.networks, extract)
        else:
            decoded = frames_of(videos, backend.frames, backend.short_side, backend.chooses_frames, extract)
        most = backend.most_clips(request.n_best)

        def recalled(one: DecodedClip | Failure) -> DecodedClip | Captioned | Failure:
            if isinstance(one, Failure):
                return one
            done = begun.get(one.path, {}).get((one.start_seconds, one.end_seconds))
            if done:
                return replace(done, share=_share(one))
            said = words_within(hear(one.path)[0], one.start_seconds, one.end_seconds) if request.tells_speech else ""
            return replace(one, category=request.category, speech=said)

        # Extractors on the CPU would only take the cores from the search, so there the two take turns.
        take_turns = self.networks and all(network.device.type == "cpu" for _, network in self.networks)
        with closing(decoded if take_turns else ahead(decoded, most)) as arriving:
            for batch in _batches(map(recalled, filter(None, arriving)), min(backend.fewest_clips, most), most):
                answers = self._answers([one for one in batch if isinstance(one, DecodedClip)], request.n_best)
                for one in batch:
                    if not isinstance(one, DecodedClip):
                        yield one
                    elif isinstance(answer := next(answers), NoCaption):
                        place = f" from {one.start_seconds:.1f} s" * bool(request.cutting_of(one.path))
                        span = one.start_seconds, one.end_seconds
                        yield Failure(one.path.stem, str(one.path), f"no caption{place}, since {answer.reason}", span)
                    else:
                        yield self._result(one, answer, save_picture)

    def _answers(self, clips: list[DecodedClip], n_best: int) -> Iterator[list[Candidate] | NoCaption]:
        name = self.model.settings.model
        with self._calling:
            given = self.backend.caption(clips, n_best)
        if not (isinstance(given, Iterator) or (isinstance(given, list | tuple) and len(given) == len(clips))):
            raise InputError(
                f"{name} must give a list with an entry for each of {len(clips)} clips, not {given!r:.200}."
            )
        answers = iter(given)
        for clip in clips:
            with self._calling:
                answer: Any = next(answers, None)
            if self.networks or isinstance(answer, NoCaption):  # a trained model's text stays as it was written
                yield answer
            else:
                yield _checked(answer, f"{name}, for {clip.path}")[:n_best]

    def _result(self, clip: DecodedClip, candidates: list[Candidate], save_picture: SavePicture | None) -> Captioned:
        picture = None
        with self._calling:
            if save_picture and (seen := self.backend.explain(clip, candidates[0])):
                from reelcap.pipeline.captioning.explanation import explanation_png

                picture = save_picture(clip, explanation_png(candidates[0].words, seen, clip))
        span = clip.start_seconds, clip.end_seconds
        return Captioned(clip.path, *span, candidates, picture, clip.filmstrip, clip.damaged_frames, _share(clip))

    def _require_able(self, request: CaptionRequest, explains: bool) -> None:
        backend, name = self.backend, self.model.settings.model if self.model.folder else self.model.credit["model"]
        if request.category and request.category not in backend.categories:
            known = ", ".join(backend.categories) or "none"
            raise InputError(f"The category {request.category!r} is unknown. This model has {known}.")
        if request.n_best > backend.most_candidates:
            raise InputError(f"{name} cannot give {request.n_best} captions of a clip. Leave out --n-best.")
        if explains and not backend.can_explain:
            raise InputError(f"{name} cannot explain its captions. Leave out --explain.")


_loaded: dict[str, LoadedBackend] = {}


def _kept_loaded(model: Model) -> LoadedBackend:
    """A process keeps its last model, for the next task of the same flow."""
    if not (loaded := _loaded.get(key := repr((model, model.settings)))):
        _loaded.clear()
        loaded = _loaded[key] = LoadedBackend(model)
    return loaded


def forget_model() -> None:
    _loaded.clear()
    forget_whisper()


def caption_each(
    request: CaptionRequest,
    videos: Sequence[Path],
    save_picture: SavePicture | None = None,
    loaded: LoadedBackend | None = None,
) -> Generator[Captioned | VideoCaptions, None, None]:
    """In order: each of a video's clips as it is finished, and then the whole video.

    Pictures need the model, so with `save_picture` nothing is recalled.
    """
    cache, extract = request.model.cache, request.model.settings.extract
    for group in in_groups(videos, extract.group_size):
        files: Mapping[Path, Hashed] = hashed_files(group, cache) if request.remember else {}
        readings, _ = video_readings(files, cache, extract)
        known = {} if save_picture else recall(request, readings)
        new = [Video(path, request.cutting_of(path), files.get(path)) for path in group if path not in known]
        outdated = [str(path) for path in readings if path not in known and is_outdated(request, path, readings[path])]
        for note in counted_note("Videos that this Reelcap reads in a new way, captioned again", outdated):
            log.warning(note)

        hear = _hearing(request, readings)
        begun = (
            {} if save_picture else recall_begun(request, {path: readings[path] for path in readings.keys() - known})
        )
        results = (
            (loaded or _kept_loaded(request.model)).caption(request, new, save_picture, begun, hear) if new else ()
        )
        arriving = groupby(results, lambda one: Path(one.path) if isinstance(one, Failure) else one.video)
        for path in group:
            parts, failures, is_whole, reading = list[Captioned](), list[Failure](), False, readings.get(path)
            try:
                for result in known[path].parts if path in known else next(arriving)[1]:
                    if isinstance(result, Failure):
                        failures.append(result)
                        continue
                    parts.append(result)
                    yield (
                        replace(result, speech=words_within(hear(path)[0], *result.span))
                        if request.transcriber
                        else result
                    )
                is_whole = not failures
            finally:
                is_news = path not in known and (parts or failures) and len(parts) >= len(begun.get(path, ()))
                if reading and is_news:
                    remember(request, path, reading, parts, is_whole)
            video = VideoCaptions(path, parts, failures, files[path].digest if path in files else "")
            video = replace(video, key=reading.key, kinds=reading.kinds) if reading else video
            if request.transcriber and parts:
                cues, fault = hear(path)
                failures += [Failure(path.stem, str(path), f"not all of it was heard: {fault}")] * (
                    bool(fault) and is_whole
                )
                video = video.with_speech(cues)
            yield video


def _hearing(request: CaptionRequest, readings: Mapping[Path, Reading]) -> Hear:
    """A video is transcribed when its first clip needs that."""

    @functools.cache
    def hear(video: Path) -> tuple[Sequence[Cue], str]:
        assert request.transcriber
        reading = readings.get(video)
        if reading and not request.redo and (cues := request.transcriber.recall(reading)) is not None:
            return cues, ""
        return request.transcriber.transcribe(video, reading)

    return hear


def caption_group(
    request: CaptionRequest, videos: Sequence[Path], on_result: OnResult | None = None
) -> list[VideoCaptions]:
    """`caption_each` for a worker, which can only send messages and return."""
    done = []
    with devices_used() as devices:
        for result in caption_each(request, videos):
            if isinstance(result, VideoCaptions):
                done.append(result := replace(result, devices=devices))
            if on_result:
                on_result(result)
    return done


def in_groups(videos: Sequence[Path], fixed_size: int = 0) -> Iterator[Sequence[Path]]:
    """Groups start small and grow: each is hashed before its first caption, and its decoders run dry at its end."""
    done = 0
    while done < len(videos):
        size = fixed_size or min(max(GROUP_SIZE, done), LARGEST_GROUP)
        yield videos[done : done + size]
        done += size


def _share(clip: DecodedClip) -> float:
    return clip.end_seconds / clip.video_seconds


def _batches(clips: Iterator[T], fewest: int, most: int) -> Iterator[list[T]]:
    """A batch is captioned when it is full, or when it has `fewest` and was slow to fill."""
    batch, since = [], time.monotonic()
    for clip in clips:
        batch.append(clip)
        if len(batch) >= most or (len(batch) >= fewest and time.monotonic() - since >= BATCH_SECONDS):
            yield batch
            batch, since = [], time.monotonic()
    if batch:
        yield batch


def _checked(answer: Any, where: str) -> list[Candidate]:
    """Each caption on one line, and with a plain number for its probability."""
    given = answer if isinstance(answer, list | tuple) else [answer]
    candidates = [Candidate(one) if isinstance(one, str) else one for one in given]
    if not candidates or not all(isinstance(one, Candidate) and str(one.text or "").strip() for one in candidates):
        raise InputError(f"{where}: gave {answer!r:.200}. Give a caption, a reelcap.Candidate, or a list of either.")
    return [
        replace(
            one,
            text=" ".join(str(one.text).split()),
            probability=None if one.probability is None else float(one.probability),
        )
        for one in candidates
    ]
