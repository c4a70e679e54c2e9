"""`reelcap.load`, `reelcap.score` and `reelcap.compare`."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from data.arguments import OneOrMore
    from pipeline.caption import LoadedModel
    from pipeline.metrics.score_files import Captions


def load(
    run: str | Path | None = None,
    *,
    overrides: str | Sequence[str] = (),
    cache: str | Path | None = None,
    plugins: OneOrMore = (),
    prompt: str | None = None,
) -> LoadedModel:
    """A finished run's model, or without one the pretrained captioner, loaded once to serve many calls and threads."""
    from pipeline.caption import LoadedModel

    model = LoadedModel(run, overrides=overrides, cache=cache, plugins=plugins, prompt=prompt)
    for note in model.notes:
        warnings.warn(note, stacklevel=2)
    return model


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
    """What `reelcap score --json` prints: each metric times 100, and which videos were scored.

    Each side is a caption file, a list of them, or a mapping from a video's id to its caption or captions.
    """
    from data.addresses import local
    from data.settings import DataSettings
    from pipeline.metrics.score_files import score_files

    predictions, references = local(predictions, "predictions"), local(references, "references")
    settings = DataSettings(video_field=video_field, caption_field=caption_field, spans=spans, language=language)
    return score_files(predictions, references, meteor, settings).to_json()


def compare(
    a: Captions, b: Captions, references: Captions, *, meteor: bool = True, language: str = ""
) -> dict[str, Any]:
    """What `reelcap compare --json` prints. Each system is a run's folder, or predictions as `score` takes them."""
    from data.addresses import local
    from data.settings import DataSettings
    from pipeline import compare as comparing

    a, b, references = local(a, "a"), local(b, "b"), local(references, "references")
    result = comparing.compare(a, b, references, meteor, DataSettings(language=language))
    for note in result.notes:
        warnings.warn(note, stacklevel=2)
    return result.to_json()
