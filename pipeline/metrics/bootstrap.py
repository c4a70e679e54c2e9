"""95% intervals from resampling videos: how much a score owes to the choice of clips."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from data.errors import InputError
from pipeline.metrics.bleu import BLEU_NAMES, bleu_scores
from pipeline.metrics.meteor import meteor_score

PerVideo = Mapping[str, Mapping[str, Any]]  # `Scores.per_video`

RESAMPLES = 1000


def intervals(per_video: PerVideo) -> dict[str, tuple[float, float]]:
    """The low and high end for each metric, times 100. CIDEr's word weights stay those of the whole split."""
    if not per_video:
        return {}
    videos = sorted(per_video)
    draws, held = _draw(len(videos)), per_video[videos[0]]
    metrics = [name for name in (*BLEU_NAMES, "METEOR", "ROUGE-L", "CIDEr") if _statistic(name) in held]
    return {metric: _middle(_resampled(per_video, videos, metric, draws)) for metric in metrics}


def paired_interval(rows: Sequence[PerVideo], baseline: Sequence[PerVideo], metric: str) -> tuple[float, float, float]:
    """How far `rows` score above `baseline`, each averaged over its seeds, with the low and high end.

    Both sides see the same draws, from the videos that every run scored.
    """
    videos = sorted(set(rows[0]).intersection(*rows, *baseline))
    if not videos:
        raise InputError("These runs scored no video in common, so they cannot be compared.")
    draws = np.vstack([np.ones(len(videos)), _draw(len(videos))])  # the first is the split as it is
    ours, theirs = (np.mean([_resampled(run, videos, metric, draws) for run in runs], 0) for runs in (rows, baseline))
    differences = ours - theirs
    return float(differences[0]), *_middle(differences[1:])


def _draw(videos: int) -> np.ndarray:
    """How often each resample holds each video. Shape: (resamples, videos)."""
    return np.random.default_rng(0).multinomial(videos, np.full(videos, 1 / videos), RESAMPLES).astype(np.float64)


def _statistic(metric: str) -> str:
    return "BLEU" if metric in BLEU_NAMES else metric


def _resampled(per_video: PerVideo, videos: Sequence[str], metric: str, draws: np.ndarray) -> np.ndarray:
    """BLEU and METEOR come from pooled counts; they are not means of the videos' scores as the others are."""
    totals = draws @ np.array([per_video[video][_statistic(metric)] for video in videos])
    if metric in BLEU_NAMES:
        return 100 * np.array([bleu_scores(counts)[BLEU_NAMES.index(metric)] for counts in totals.tolist()])
    if metric == "METEOR":
        return 100 * np.array([meteor_score(counts) for counts in totals.tolist()])
    return totals / len(videos)


def _middle(scores: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(scores, [2.5, 97.5])
    return float(low), float(high)
