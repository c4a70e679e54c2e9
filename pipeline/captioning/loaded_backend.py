"""A back end in memory: from videos, through what it must see of each clip, to checked captions."""

import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from reelcap.data.errors import InputError
from reelcap.data.spans import Cue, Span
from reelcap.pipeline.captioning.backends.answer_markup import printable
from reelcap.pipeline.captioning.backends.backend import Backend, Candidate, NoCaption, OnCaption
from reelcap.pipeline.captioning.backends.model import Model
from reelcap.pipeline.captioning.request import CaptionRequest
from reelcap.pipeline.captioning.results import Captioned
from reelcap.pipeline.captioning.speech.cues import words_within
from reelcap.pipeline.features.live import DecodedClip, Video, ahead, features_of, frames_of, load_networks
from reelcap.pipeline.features.plan import Failure

MOST_FRAMES = 1000
BATCH_SECONDS = 2.0
T = TypeVar("T")
SavePicture = Callable[[DecodedClip, bytes], Path]
"""Writes the PNG that explains a clip's caption, and says where."""


class LoadedBackend:
    """A back end, with the extractors that make what it must see. Several threads may use one at once."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.backend = model.load()
        name = model.settings.model
        if not isinstance(self.backend, Backend):
            raise InputError(f"The `build` of {name} must give a reelcap.Backend.")
        if not (1 <= self.backend.frames <= MOST_FRAMES and self.backend.short_side >= 16):
            raise InputError(f"{name} needs 1 to {MOST_FRAMES:,} `frames`, and a `short_side` of 16 or more.")
        streams = self.backend.streams
        self.networks = load_networks(streams, model.settings.extract, model.cache) if streams else []
        self._calling = threading.Lock()  # an explanation records whatever passes through the network

    def caption(
        self,
        request: CaptionRequest,
        videos: Sequence[Video],
        save_picture: SavePicture | None,
        begun: Mapping[Path, Mapping[Span, Captioned]],
        cues_of: Callable[[Path], Sequence[Cue]],
        keep: Callable[[Captioned], None],
    ) -> Iterator[Captioned | Failure]:
        """The result of each clip of the videos, in order. The model is not asked again for those in `begun`,
        unless one has the `speech` that it was told then, and other words are heard now.

        `keep` gets each of a server's captions as it comes, from any thread, since the run may stop before its turn.
        """
        self._require_able(request, explains=bool(save_picture))
        most = self.backend.most_clips(request.n_best)
        fewest = min(self.backend.fewest_clips, most)

        def prepared(clip: DecodedClip | Failure) -> DecodedClip | Captioned | Failure:
            if isinstance(clip, Failure):
                return clip
            span = clip.start_seconds, clip.end_seconds
            speech = words_within(cues_of(clip.path), *span) if request.tells_speech else ""
            done = begun.get(clip.path, {}).get(span)
            if done and done.speech in (None, speech):
                return replace(done, share=_share_done(clip), speech=None)
            return replace(clip, category=request.category, speech=speech)

        def report(clip: DecodedClip, caption: Candidate) -> None:
            keep(self._captioned(clip, [caption]))

        with closing(self._decode(videos, most)) as clips:
            for batch in _batches(map(prepared, filter(None, clips)), fewest, most):
                new = [clip for clip in batch if isinstance(clip, DecodedClip)]
                answers = self._answers(new, request.n_best, report)
                for clip in batch:
                    if isinstance(clip, DecodedClip):
                        yield self._result(request, clip, next(answers), save_picture)
                    else:
                        yield clip

    def _decode(self, videos: Sequence[Video], most_ahead: int) -> Generator[DecodedClip | Failure | None, None, None]:
        """The features or frames of each clip. The next clips are decoded while the back end works, if that pays."""
        backend = self.backend
        extract = self.model.settings.extract
        if self.networks:
            clips = features_of(videos, self.networks, extract)
        else:
            clips = frames_of(videos, backend.frames, backend.short_side, backend.chooses_frames, extract)
        if self.networks and all(network.device.type == "cpu" for _, network in self.networks):
            return clips  # the extractors would only take the cores from the search, so the two take turns
        return ahead(clips, most_ahead)

    def _answers(
        self, clips: list[DecodedClip], n_best: int, report: OnCaption
    ) -> Iterator[list[Candidate] | NoCaption]:
        """The back end's answer for each clip, checked unless it is a trained model's."""
        name = self.model.settings.model
        with self._calling:
            returned = self.backend.caption_and_report(clips, n_best, report)
        is_whole_list = isinstance(returned, list | tuple) and len(returned) == len(clips)
        if not (is_whole_list or isinstance(returned, Iterator)):
            raise InputError(
                f"{name} must give a list with an entry for each of {len(clips)} clips, not {returned!r:.200}."
            )
        answers = iter(returned)
        for clip in clips:
            with self._calling:
                answer: Any = next(answers, None)
            if self.networks or isinstance(answer, NoCaption):  # a trained model's text stays as it was written
                yield answer
            else:
                yield _checked(answer, f"{name}, for {clip.path}")[:n_best]

    def _result(
        self,
        request: CaptionRequest,
        clip: DecodedClip,
        answer: list[Candidate] | NoCaption,
        save_picture: SavePicture | None,
    ) -> Captioned | Failure:
        """A clip's result from the back end's answer, with the picture that explains it if that is wanted."""
        span = clip.start_seconds, clip.end_seconds
        if isinstance(answer, NoCaption):
            place = f" from {clip.start_seconds:.1f} s" if request.cutting_of(clip.path) else ""
            return Failure(clip.path.stem, str(clip.path), f"no caption{place}, since {answer.reason}", span)
        picture = None
        with self._calling:
            if save_picture and (explanation := self.backend.explain(clip, answer[0])):
                from reelcap.pipeline.captioning.explanation import explanation_png

                picture = save_picture(clip, explanation_png(answer[0].words, explanation, clip))
        return replace(self._captioned(clip, answer), picture=picture)

    def _captioned(self, clip: DecodedClip, candidates: list[Candidate]) -> Captioned:
        return Captioned(
            clip.path,
            clip.start_seconds,
            clip.end_seconds,
            candidates,
            filmstrip=clip.filmstrip,
            damaged_frames=clip.damaged_frames,
            share=_share_done(clip),
            prompt=self.model.prompt,
        )

    def _require_able(self, request: CaptionRequest, explains: bool) -> None:
        """Refuse a category, a number of captions or an explanation that the back end cannot give."""
        backend = self.backend
        name = self.model.settings.model if self.model.folder else self.model.credit["model"]
        if request.category and request.category not in backend.categories:
            categories = ", ".join(backend.categories) or "none"
            raise InputError(f"The category {request.category!r} is unknown. This model has {categories}.")
        if request.n_best > backend.most_candidates:
            raise InputError(f"{name} cannot give {request.n_best} captions of a clip. Leave out --n-best.")
        if explains and not backend.can_explain:
            raise InputError(f"{name} cannot explain its captions. Leave out --explain.")


def _share_done(clip: DecodedClip) -> float:
    """How much of its video is done once a clip is."""
    return clip.end_seconds / clip.video_seconds


def _batches(clips: Iterator[T], fewest: int, most: int) -> Iterator[list[T]]:
    """The clips in batches. One is given when it is full, or when it has `fewest` and was slow to fill."""
    batch = []
    began = time.monotonic()
    for clip in clips:
        batch.append(clip)
        if len(batch) >= most or (len(batch) >= fewest and time.monotonic() - began >= BATCH_SECONDS):
            yield batch
            batch = []
            began = time.monotonic()
    if batch:
        yield batch


def _checked(answer: Any, where: str) -> list[Candidate]:
    """A back end's answer for a clip as candidates, each on one line and with a plain number for its probability."""
    items = answer if isinstance(answer, list | tuple) else [answer]
    candidates = [Candidate(item) if isinstance(item, str) else item for item in items]
    if not candidates or not all(isinstance(item, Candidate) and str(item.text or "").strip() for item in candidates):
        raise InputError(f"{where}: gave {answer!r:.200}. Give a caption, a reelcap.Candidate, or a list of either.")
    return [
        replace(
            candidate,
            text=" ".join(printable(str(candidate.text)).split()),
            probability=None if candidate.probability is None else float(candidate.probability),
        )
        for candidate in candidates
    ]
