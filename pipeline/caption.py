"""Captions for new videos from a run's folder, or from the pretrained captioner. Needs no server and no dataset."""

import threading
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import torch

from data.addresses import local
from data.arguments import OneOrMore
from data.digests import Hashed
from data.errors import InputError
from data.video.grid import Cutting
from models.captioner import Captioner
from pipeline.cache.folders import cache_folder
from pipeline.captioning.ahead import ahead
from pipeline.captioning.explanation_picture import draw_explanation
from pipeline.captioning.generate import batch_size, explain, generate
from pipeline.captioning.options import cutting_of, require_n_best
from pipeline.captioning.paths import output_names, video_files
from pipeline.captioning.results import Candidate, Captioned
from pipeline.captioning.saved_model import SavedModel
from pipeline.captioning.untrained import untrained_model, untrained_note
from pipeline.devices.choice import choose_device, name_device
from pipeline.devices.memory import if_out_of_memory
from pipeline.downloads import require_for_captioning
from pipeline.features.identity import identify, streams_of
from pipeline.features.live import Piece, Streams, features_of, load_networks
from pipeline.features.plan import Failure
from pipeline.feeding.bank import VideoBatch
from pipeline.log import log
from pipeline.plugins import install, load_plugins
from pipeline.runs.model_settings import model_and_settings
from pipeline.settings.records import Settings
from pipeline.weights.pretrained import obtain_pretrained

__all__ = ["Candidate", "Captioned", "Failure", "LoadedModel", "caption_videos"]
BATCH_SECONDS = 2.0


class LoadedModel:
    """A model and its extractors, in memory. Several threads may use one at once."""

    def __init__(
        self,
        run: str | Path | None = None,
        *,
        overrides: str | Sequence[str] = (),
        cache: str | Path | None = None,
        plugins: OneOrMore = (),
        prompt: str | None = None,
    ) -> None:
        load_plugins(plugins)
        self._load(*model_and_settings(local(run, "run"), overrides, prompt), cache_folder(cache))

    @classmethod
    def of(cls, folder: Path | None, settings: Settings, cache: Path) -> Self:
        """From what `model_and_settings` gave, perhaps on another machine."""
        install(settings.plugins)
        model = cls.__new__(cls)
        model._load(folder, settings, cache)
        return model

    def _load(self, folder: Path | None, settings: Settings, cache: Path) -> None:
        self.settings = settings
        require_for_captioning(folder, settings, cache)
        if folder:
            self._model = SavedModel.load(folder, settings, cache, choose_device(settings.machine.device))
            self._streams = load_networks(self._model.card.streams, settings.extract, cache)
        else:
            self._model, self._streams = _load_untrained(settings, cache)
        name_device("Captioning", self._model.network.device, torch.float32)
        self._generating = threading.Lock()  # an explanation records whatever passes through the network
        self.notes = self._model.card.notes
        """What anyone who reads the captions should know, such as that an extractor's weights are not real ones."""

    def caption(
        self,
        videos: OneOrMore,
        *,
        n_best: int = 1,
        window_seconds: float | None = None,
        scenes: bool = False,
        category: str | None = None,
    ) -> list[Captioned | Failure]:
        """`results` as a list. If no video at all can be read, that is an error."""
        results = list(
            self.results(videos, n_best=n_best, window_seconds=window_seconds, scenes=scenes, category=category)
        )
        if results and isinstance(first := results[0], Failure) and all(isinstance(one, Failure) for one in results):
            raise _unreadable(first)
        return results

    def results(
        self,
        videos: OneOrMore,
        *,
        n_best: int = 1,
        window_seconds: float | None = None,
        scenes: bool = False,
        category: str | None = None,
        explain_to: str | Path | None = None,
    ) -> Iterator[Captioned | Failure]:
        """One result for each video, or for each window or shot, in order. An unreadable video gives a `Failure`."""
        videos, explain_to = local(videos, "videos"), local(explain_to, "explain_to")
        files, cutting = video_files(videos), cutting_of(window_seconds, scenes, self.settings)
        names = {path: Path(explain_to, name) for path, name in output_names(files).items()} if explain_to else {}
        yield from self.results_of(files, cutting, n_best, category, names)

    def results_of(
        self,
        files: Sequence[Path],
        cutting: Cutting,
        n_best: int,
        category: str | None,
        pictures: Mapping[Path, Path],
        hashed: Mapping[Path, Hashed] | None = None,
    ) -> Iterator[Captioned | Failure]:
        """`pictures` gives the start of the path of each video's explanations, if those are wanted."""
        model, most_words = self._model, self._model.card.max_words(self.settings)
        self._require_usable(n_best, category, explains=bool(pictures))
        search = replace(self.settings.search, beam=max(self.settings.search.beam, n_best))
        most = batch_size(model, search)
        with closing(ahead(self._pieces(files, cutting, hashed), most)) as arriving:
            for some in _batches(arriving, model.network.videos_together, most):
                pieces = [piece for piece in some if isinstance(piece, Piece)]
                with self._generating:
                    ranked = iter(generate(model, self._batch(pieces, category), search, most_words) if pieces else ())
                for piece in some:
                    if isinstance(piece, Failure):
                        yield piece
                        continue
                    candidates, picture = next(ranked)[:n_best], None
                    with self._generating:
                        if pictures and (seen := explain(model, self._batch([piece], category), candidates[0])):
                            window = f"-{piece.start_seconds:07.1f}s" if cutting else ""
                            picture = Path(f"{pictures[piece.path]}{window}.reelcap.png")  # never a user's own
                            draw_explanation(picture, candidates[0].words, seen, piece)
                    yield Captioned(
                        piece.path,
                        piece.start_seconds,
                        piece.end_seconds,
                        candidates,
                        picture,
                        piece.filmstrip,
                        piece.damaged_frames,
                    )

    def features(self, video: str | Path) -> dict[str, np.ndarray]:
        """One video's streams by their roles in the settings, each float32 (steps, width)."""
        if Path(video := local(video, "video")).is_dir():
            raise InputError(f"{video}: a folder. Give one video.")
        piece, *_ = filter(None, self._pieces(video_files(video), None))
        if isinstance(piece, Failure):
            raise _unreadable(piece)
        roles = [role for role, extractor in self.settings.streams.items() if extractor]
        return dict(zip(roles, piece.features, strict=True))

    def _batch(self, pieces: Sequence[Piece], category: str | None) -> VideoBatch:
        device, by_stream = self._model.network.device, zip(*(piece.features for piece in pieces), strict=True)
        streams = [torch.from_numpy(np.stack(stream)).to(device) for stream in by_stream]
        categories = torch.tensor([self._model.category(category)] * len(pieces), device=device)
        return VideoBatch([str(piece.path) for piece in pieces], streams, categories)

    def _pieces(
        self, files: Sequence[Path], cutting: Cutting, hashed: Mapping[Path, Hashed] | None = None
    ) -> Generator[Piece | Failure | None, None, None]:
        for piece in features_of(files, self._streams, self.settings.extract, cutting, hashed):
            if isinstance(piece, Piece):
                self._model.require_widths([stream.shape[1] for stream in piece.features])
            yield piece

    def _require_usable(self, n_best: int, category: str | None, explains: bool) -> None:
        card = self._model.card
        require_n_best(n_best)
        if category and category not in card.categories:
            raise InputError(
                f"The category {category!r} is unknown. This model has {', '.join(card.categories) or 'none'}."
            )
        if explains and type(self._model.network).explain is Captioner.explain:
            raise InputError(f"{card.model} cannot explain its captions. Leave out --explain.")


def caption_videos(
    run: str | Path | None,
    videos: OneOrMore,
    *,
    n_best: int = 1,
    window_seconds: float | None = None,
    scenes: bool = False,
    category: str | None = None,
    explain_to: str | Path | None = None,
    overrides: str | Sequence[str] = (),
    cache: str | Path | None = None,
    plugins: OneOrMore = (),
    prompt: str | None = None,
) -> Iterator[Captioned | Failure]:
    """Load a run's model, and give its `results`."""
    files, explain_to = video_files(local(videos, "videos")), local(explain_to, "explain_to")
    yield from LoadedModel(run, overrides=overrides, cache=cache, plugins=plugins, prompt=prompt).results(
        files, n_best=n_best, window_seconds=window_seconds, scenes=scenes, category=category, explain_to=explain_to
    )


def _batches(pieces: Iterator[Piece | Failure], fewest: int, most: int) -> Iterator[list[Piece | Failure]]:
    """A batch is searched when it is full, or when it has `fewest` and was slow to fill."""
    batch, since = [], time.monotonic()
    for piece in pieces:
        batch.append(piece)
        if len(batch) >= most or (len(batch) >= fewest and time.monotonic() - since >= BATCH_SECONDS):
            yield batch
            batch, since = [], time.monotonic()
    if batch:
        yield batch


@if_out_of_memory("Loading the model", "change machine.device")
def _load_untrained(settings: Settings, cache: Path) -> tuple[SavedModel, Streams]:
    device = choose_device(settings.machine.device)
    obtain_pretrained(settings, cache)
    log.info(untrained_note(settings))
    streams = load_networks(
        [identify(one, settings.extract, cache) for one in streams_of(settings)], settings.extract, cache
    )
    ((identity, network),) = streams
    model = untrained_model(settings, identity, network.extractor.width, cache)
    model.network.to(device)
    return model, streams


def _unreadable(failure: Failure) -> InputError:
    return InputError(f"{failure.path}: {failure.reason.rstrip('.')}.")
