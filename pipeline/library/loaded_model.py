"""What `reelcap.load` gives: a model in memory, which needs no server and no dataset."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from reelcap.data.errors import InputError
from reelcap.data.paths import OneOrMore, listed, local
from reelcap.pipeline.captioning.backends.model import Model
from reelcap.pipeline.captioning.driver import caption_each
from reelcap.pipeline.captioning.loaded_backend import LoadedBackend
from reelcap.pipeline.captioning.request import caption_request
from reelcap.pipeline.captioning.results import Captioned
from reelcap.pipeline.features.live import Video, features_of
from reelcap.pipeline.features.plan import Failure
from reelcap.pipeline.library.paths import find_library
from reelcap.pipeline.library.sidecars import picture_saver


class LoadedModel:
    """A model that is ready to caption videos. Several threads may use one at once."""

    def __init__(self, model: Model, remember: bool = True) -> None:
        self.settings = model.settings
        self.notes = model.notes
        self._loaded = LoadedBackend(model)
        self._remember = remember

    def caption(
        self,
        videos: OneOrMore,
        *,
        n_best: int = 1,
        window_seconds: float | None = None,
        scenes: bool = False,
        category: str | None = None,
        speech: bool = False,
    ) -> list[Captioned | Failure]:
        """A list with a result for each video, window or shot. If there are only failures, that is an error."""
        results = list(
            self.results(
                videos, n_best=n_best, window_seconds=window_seconds, scenes=scenes, category=category, speech=speech
            )
        )
        failures = [result for result in results if isinstance(result, Failure)]
        if failures and len(failures) == len(results):
            raise InputError(failures[0].message)
        return results

    def results(
        self,
        videos: OneOrMore,
        *,
        n_best: int = 1,
        window_seconds: float | None = None,
        scenes: bool = False,
        category: str | None = None,
        speech: bool = False,
        explain_to: str | Path | None = None,
    ) -> Iterator[Captioned | Failure]:
        """One result for each video, or for each window or shot, in order. An unreadable video gives a `Failure`."""
        videos = local(_paths(videos), "videos")
        explain_to = local(explain_to, "explain_to")
        library = find_library(videos)
        request = caption_request(
            self._loaded.model,
            window_seconds=window_seconds,
            scenes=scenes,
            n_best=n_best,
            category=category,
            remember=self._remember,
            speech=speech,
        )
        save_picture = picture_saver(request, library, Path(explain_to)) if explain_to else None
        for result in caption_each(request, library.videos, save_picture, self._loaded):
            if isinstance(result, Captioned):
                yield result
            else:
                yield from result.failures

    def features(self, video: str | Path) -> dict[str, np.ndarray]:
        """One video's streams by their roles in the settings, each float32 (steps, width)."""
        video = local(_path(video), "video")
        if Path(video).is_dir():
            raise InputError(f"{video}: a folder. Give one video.")
        if not self._loaded.networks:
            raise InputError("A model without a run reads frames, and has no features.")
        (path,) = find_library(video).videos
        clip, *_ = filter(None, features_of([Video(path)], self._loaded.networks, self.settings.extract))
        if isinstance(clip, Failure):
            raise InputError(clip.message)
        roles = [role for role, extractor in self.settings.streams.items() if extractor]
        return dict(zip(roles, clip.features, strict=True))


def _paths(videos: OneOrMore) -> list[str | Path]:
    """The paths that a caller gave, as a list. Anything else, such as an array of frames, is refused."""
    return [_path(video) for video in listed(videos)] if isinstance(videos, Iterable) else [_path(videos)]


def _path(video: str | Path) -> str | Path:
    if not isinstance(video, str | os.PathLike):
        raise InputError(f"A video is given by its path, not as {type(video).__name__}. Save frames as a video file.")
    return video
