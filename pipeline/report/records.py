"""All that a report shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pipeline.baselines import Baselines
from pipeline.metrics.scoring import Scores

# One for each epoch: stage ("step 1" or "step 2"), epoch, loss, val_cider, and in step 2 reward and skipped (a share).
History = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class SplitResult:
    scores: Scores
    expected: int
    scored: int
    missing: int = 0  # videos with captions and no file
    failed: int = 0  # videos whose file cannot be read
    trained_on: int = 0


@dataclass(frozen=True)
class GalleryItem:
    id: str
    caption: str
    references: Sequence[str]
    cider: float | None  # times 100; None without references
    filmstrip: bytes | None = None  # JPEG
    words: Sequence[str] = ()
    attention: np.ndarray | None = None  # (words, steps)
    gates: Sequence[float] | None = None  # one from 0 to 1 for each word


@dataclass(frozen=True, kw_only=True)
class Report:
    title: str
    splits: Mapping[str, SplitResult]  # by "val" and "test"; the last is the headline
    notes: Sequence[str] = ()
    baselines: Baselines = field(default_factory=Baselines)
    advice: Sequence[str] = ()
    copies: Mapping[str, Mapping[str, Mapping]] = field(default_factory=dict)  # as in metrics.json
    history: History = ()
    stage_seconds: Mapping[str, float] = field(default_factory=dict)
    failed: Mapping[str, str] = field(default_factory=dict)  # the reason, by video
    settings_toml: str = ""
    gallery: Sequence[GalleryItem] = ()
