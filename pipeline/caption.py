"""Captions for new videos from a run's folder. Needs no server and no dataset."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from data.errors import InputError
from data.video.files import find_videos
from pipeline.cache.folders import cache_folder
from pipeline.captioning.card import model_folder
from pipeline.captioning.explanation_picture import draw_explanation
from pipeline.captioning.generate import Candidate, explain, write
from pipeline.captioning.saved_model import SavedModel
from pipeline.devices import choose_device
from pipeline.features.bank import VideoBatch
from pipeline.features.live import features_of
from pipeline.features.plan import Failure
from pipeline.runs.model_settings import run_settings


@dataclass(frozen=True)
class Captioned:
    video: Path
    start_seconds: float
    end_seconds: float
    candidates: list[Candidate]
    """Best first."""
    picture: Path | None = None

    @property
    def caption(self) -> str:
        return self.candidates[0].text


def video_files(paths: Sequence[str | Path]) -> list[Path]:
    """The files given, and the videos in the folders given."""
    files: list[Path] = []
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder.")
        found = list(find_videos(path).values()) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: holds no videos.")
        files += found
    return list(dict.fromkeys(files))


def caption_videos(
    run: str | Path,
    videos: Sequence[str | Path],
    *,
    n_best: int = 1,
    window_seconds: float | None = None,
    category: str | None = None,
    explain_to: Path | None = None,
    overrides: Sequence[str] = (),
    cache: str | Path | None = None,
) -> Iterator[Captioned | Failure]:
    """One result for each video, or for each window of it, in order. An unreadable video gives a `Failure`."""
    folder, files = model_folder(Path(run)), video_files(videos)
    settings = run_settings(folder, overrides)
    if not 1 <= n_best <= 100:
        raise InputError(f"The number of captions must be from 1 to 100, not {n_best}.")
    search = replace(settings.search, beam=max(settings.search.beam, n_best))
    device = choose_device(settings.machine.device)
    model = SavedModel.load(folder, device)
    if category and category not in model.card.categories:
        raise InputError(
            f"The category {category!r} is unknown. This model has {', '.join(model.card.categories) or 'none'}."
        )
    categories = torch.tensor([model.category(category)], device=device)
    names = output_names(files)

    for piece in features_of(files, model.card.streams, settings.extract, cache_folder(cache), window_seconds):
        if isinstance(piece, Failure):
            yield piece
            continue
        video = VideoBatch(
            [str(piece.path)], [torch.from_numpy(f)[None].to(device) for f in piece.features], categories
        )
        candidates = write(model, video, search, settings.words.max_words)[0][:n_best]
        picture = None
        if explain_to:
            window = f"-{piece.start_seconds:07.1f}s" if window_seconds else ""
            picture = explain_to / f"{names[piece.path]}{window}.reelcap.png"  # never a user's own picture
            draw_explanation(picture, candidates[0].words, explain(model, video, candidates[0].words), piece)
        yield Captioned(piece.path, piece.start_seconds, piece.end_seconds, candidates, picture)


def output_names(files: Sequence[Path]) -> dict[Path, str]:
    """Each video's stem, numbered where several share one."""
    names: dict[Path, str] = {}
    taken: set[str] = set()
    for path in files:
        name, copy = path.stem, 1
        while name.casefold() in taken:
            name = f"{path.stem}-{(copy := copy + 1)}"
        taken.add(name.casefold())
        names[path] = name
    return names
