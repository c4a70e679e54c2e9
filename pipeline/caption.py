"""Captions for new videos from a run's folder. Needs no server and no dataset."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from data.arguments import OneOrMore
from data.errors import InputError
from models.captioner import Captioner
from pipeline.cache.folders import cache_folder
from pipeline.captioning.card import model_folder
from pipeline.captioning.explanation_picture import draw_explanation
from pipeline.captioning.generate import explain, generate
from pipeline.captioning.paths import output_names, video_files
from pipeline.captioning.results import Candidate, Captioned
from pipeline.captioning.saved_model import SavedModel
from pipeline.devices.choice import choose_device, name_device
from pipeline.features.live import Piece, features_of, load_networks
from pipeline.features.plan import Failure
from pipeline.feeding.bank import VideoBatch
from pipeline.plugins import load_plugins
from pipeline.runs.model_settings import run_settings

__all__ = ["Candidate", "Captioned", "Failure", "LoadedModel", "caption_videos"]


class LoadedModel:
    """A finished run's model and its extractors, in memory. Several threads may use one at once."""

    def __init__(
        self,
        run: str | Path,
        *,
        overrides: str | Sequence[str] = (),
        cache: str | Path | None = None,
        plugins: OneOrMore = (),
    ) -> None:
        load_plugins(plugins)
        folder, cache = model_folder(Path(run).expanduser()), cache_folder(cache)
        self.settings = run_settings(folder, overrides)
        self._model = SavedModel.load(folder, self.settings, cache, choose_device(self.settings.machine.device))
        self._streams = load_networks(self._model.card.streams, self.settings.extract, cache)
        name_device("Captioning", self._model.network.device, torch.float32)
        self._generating = threading.Lock()  # an explanation records whatever passes through the network
        self.notes = self._model.card.notes
        """What anyone who reads the captions should know, such as that an extractor's weights are not real ones."""

    def caption(
        self, videos: OneOrMore, *, n_best: int = 1, window_seconds: float | None = None, category: str | None = None
    ) -> list[Captioned | Failure]:
        """`results` as a list. If no video at all can be read, that is an error."""
        results = list(self.results(videos, n_best=n_best, window_seconds=window_seconds, category=category))
        if results and isinstance(first := results[0], Failure) and all(isinstance(one, Failure) for one in results):
            raise _unreadable(first)
        return results

    def results(
        self,
        videos: OneOrMore,
        *,
        n_best: int = 1,
        window_seconds: float | None = None,
        category: str | None = None,
        explain_to: str | Path | None = None,
    ) -> Iterator[Captioned | Failure]:
        """One result for each video, or for each window of it, in order. An unreadable video gives a `Failure`."""
        model, files = self._model, video_files(videos)
        self._require_usable(n_best, category, explains=bool(explain_to))
        search = replace(self.settings.search, beam=max(self.settings.search.beam, n_best))
        categories = torch.tensor([model.category(category)], device=model.network.device)
        names = output_names(files)

        for piece in self._pieces(files, window_seconds):
            if isinstance(piece, Failure):
                yield piece
                continue
            streams = [torch.from_numpy(stream)[None].to(model.network.device) for stream in piece.features]
            video, picture = VideoBatch([str(piece.path)], streams, categories), None
            with self._generating:
                candidates = generate(model, video, search, self.settings.words.max_words)[0][:n_best]
                if explain_to and (seen := explain(model, video, candidates[0])):
                    window = f"-{piece.start_seconds:07.1f}s" if window_seconds else ""
                    picture = Path(explain_to, f"{names[piece.path]}{window}.reelcap.png")  # never a user's own picture
                    draw_explanation(picture, candidates[0].words, seen, piece)
            yield Captioned(piece.path, piece.start_seconds, piece.end_seconds, candidates, picture)

    def features(self, video: str | Path) -> dict[str, np.ndarray]:
        """One video's streams by their roles in the settings, each float32 (steps, width)."""
        if Path(video).is_dir():
            raise InputError(f"{video}: a folder. Give one video.")
        piece, *_ = self._pieces(video_files(video), None)
        if isinstance(piece, Failure):
            raise _unreadable(piece)
        roles = [role for role, extractor in self.settings.streams.items() if extractor]
        return dict(zip(roles, piece.features, strict=True))

    def _pieces(self, files: Sequence[Path], window_seconds: float | None) -> Iterator[Piece | Failure]:
        for piece in features_of(files, self._streams, self.settings.extract, window_seconds):
            if isinstance(piece, Piece):
                self._model.require_widths([stream.shape[1] for stream in piece.features])
            yield piece

    def _require_usable(self, n_best: int, category: str | None, explains: bool) -> None:
        card = self._model.card
        if not 1 <= n_best <= 100:
            raise InputError(f"The number of captions must be from 1 to 100, not {n_best}.")
        if category and category not in card.categories:
            raise InputError(
                f"The category {category!r} is unknown. This model has {', '.join(card.categories) or 'none'}."
            )
        if explains and type(self._model.network).explain is Captioner.explain:
            raise InputError(f"{card.model} cannot explain its captions. Leave out --explain.")


def caption_videos(
    run: str | Path,
    videos: OneOrMore,
    *,
    n_best: int = 1,
    window_seconds: float | None = None,
    category: str | None = None,
    explain_to: str | Path | None = None,
    overrides: str | Sequence[str] = (),
    cache: str | Path | None = None,
    plugins: OneOrMore = (),
) -> Iterator[Captioned | Failure]:
    """Load a run's model, and give its `results`."""
    files = video_files(videos)
    yield from LoadedModel(run, overrides=overrides, cache=cache, plugins=plugins).results(
        files, n_best=n_best, window_seconds=window_seconds, category=category, explain_to=explain_to
    )


def _unreadable(failure: Failure) -> InputError:
    return InputError(f"{failure.path}: {failure.reason.rstrip('.')}.")
