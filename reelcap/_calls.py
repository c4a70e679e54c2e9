"""`reelcap.load` and `reelcap.score`."""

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
    run: str | Path, *, overrides: str | Sequence[str] = (), cache: str | Path | None = None, plugins: OneOrMore = ()
) -> LoadedModel:
    """A finished run's model and extractors, loaded once to serve many calls, from any number of threads."""
    from pipeline.caption import LoadedModel

    model = LoadedModel(run, overrides=overrides, cache=cache, plugins=plugins)
    for note in model.notes:
        warnings.warn(note, stacklevel=2)
    return model


def score(predictions: Captions, references: Captions, *, meteor: bool = True) -> dict[str, Any]:
    """What `reelcap score --json` prints: each metric times 100, and which videos were scored.

    Each side is a caption file, a list of them, or a mapping from a video's id to its caption or captions.
    """
    from pipeline.metrics.score_files import score_files

    return score_files(predictions, references, meteor).to_json()
