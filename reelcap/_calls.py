"""`reelcap.load`, `reelcap.search`, `reelcap.score` and `reelcap.compare`."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reelcap.data.paths import OneOrMore
    from reelcap.pipeline.library.loaded_model import LoadedModel
    from reelcap.pipeline.metrics.score_files import Captions


def load(
    run: str | Path | None = None,
    *,
    overrides: str | Sequence[str] = (),
    cache: str | Path | None = None,
    plugins: OneOrMore = (),
    prompt: str | None = None,
    model: str | Path | None = None,
    server: str | None = None,
    frames: int | None = None,
    remember: bool = True,
) -> LoadedModel:
    """Load a finished run's model, the pretrained captioner, another `model` or a `server`, once for many calls."""
    from reelcap.data.addresses import checked_locations
    from reelcap.pipeline.captioning.backends.model import choose_model
    from reelcap.pipeline.captioning.backends.settings import Choice
    from reelcap.pipeline.library.loaded_model import LoadedModel
    from reelcap.pipeline.model_folder.remote_run import local_run
    from reelcap.pipeline.settings.plugins import load_plugins
    from reelcap.pipeline.storage.folders import cache_folder

    load_plugins(plugins)
    run = local_run(checked_locations(run, "run"), cache)
    choice = Choice(run, str(model) if model else None, server, prompt, frames, overrides)
    loaded = LoadedModel(choose_model(choice, cache_folder(cache)), remember)
    for note in loaded.notes:
        warnings.warn(note, stacklevel=2)
    return loaded


def search(
    library: str | Path,
    query: str,
    *,
    top: int = 5,
    overrides: str | Sequence[str] = (),
    cache: str | Path | None = None,
) -> list[dict[str, object]]:
    """Search a library, which then stays in memory for the next query.

    Gives the hits that `reelcap search --json` prints, best first.
    """
    from reelcap.data.paths import local
    from reelcap.pipeline.library.search.library import search_library, search_settings
    from reelcap.pipeline.storage.folders import cache_folder

    folder = Path(local(library, "library")).expanduser()
    (hits,) = search_library(folder, [query], top, search_settings(overrides), cache_folder(cache))
    return [hit.row() for hit in hits]


def score(
    predictions: Captions,
    references: Captions,
    *,
    meteor: bool = True,
    language: str = "",
    video_field: str = "",
    caption_field: str = "",
    spans: bool = True,
) -> dict[str, Any]:
    """Score captions. Gives what `reelcap score --json` prints: each metric times 100, and which videos were scored.

    Each side is a caption file, a list of them, or a mapping from a video's id to its caption or captions.
    """
    from reelcap.data.paths import local
    from reelcap.data.settings import DataSettings
    from reelcap.pipeline.metrics.score_files import score_files

    predictions = local(predictions, "predictions")
    references = local(references, "references")
    settings = DataSettings(video_field=video_field, caption_field=caption_field, spans=spans, language=language)
    return score_files(predictions, references, meteor, settings).to_json()


def compare(
    a: Captions, b: Captions, references: Captions, *, meteor: bool = True, language: str = ""
) -> dict[str, Any]:
    """Score two systems on the same clips. Gives what `reelcap compare --json` prints.

    Each system is a run's folder, or predictions as `score` takes them.
    """
    from reelcap.data.addresses import checked_locations
    from reelcap.data.paths import local
    from reelcap.data.settings import DataSettings
    from reelcap.pipeline.evaluation import compare as comparing

    a = checked_locations(a, "a")
    b = checked_locations(b, "b")
    references = local(references, "references")
    result = comparing.compare(a, b, references, meteor, DataSettings(language=language))
    for note in result.notes:
        warnings.warn(note, stacklevel=2)
    return result.to_json()
