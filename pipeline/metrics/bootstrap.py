"""95% intervals: how much a score owes to the choice of clips, and to the seed."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from reelcap.data.errors import InputError
from reelcap.pipeline.metrics.bleu import BLEU_NAMES, bleu_scores
from reelcap.pipeline.metrics.meteor import meteor_score

PerVideo = Mapping[str, Mapping[str, Any]]
"""One run's `Scores.per_video`."""

RESAMPLES = 1000
_RESAMPLES_AT_ONCE = 100
_NORMAL_FACTOR = 1.96


class Difference(NamedTuple):
    """How far one score is above another, with the ends of its 95% interval."""

    value: float
    low: float
    high: float


def intervals(per_video: PerVideo) -> dict[str, tuple[float, float]]:
    """The ends of each metric's 95% interval, times 100. CIDEr's word weights stay those of the whole split."""
    if not per_video:
        return {}
    return {metric: _middle_95(scores[0, 1:]) for metric, scores in _resampled([per_video]).items()}


def paired_intervals(
    runs: Sequence[PerVideo], baseline: Sequence[PerVideo], same_models: bool = False
) -> dict[str, Difference]:
    """By metric, how far `runs` score above `baseline`. Each side has one run for each seed, and its mean counts.

    Both see the same draws from the videos that every run scored. With `same_models`, the two runs of each seed share
    their training, whose luck then cancels.
    """
    differences = {}
    for metric, scores in _resampled([*runs, *baseline]).items():
        run_scores = scores[: len(runs)]
        baseline_scores = scores[len(runs) :]
        gain = run_scores.mean(axis=0) - baseline_scores.mean(axis=0)
        value = float(gain[0])
        sides = [run_scores - baseline_scores] if same_models else [run_scores, baseline_scores]
        if sides_with_seeds := [side for side in sides if len(side) > 1]:
            half_width = _half_width(gain, sides_with_seeds)
            differences[metric] = Difference(value, value - half_width, value + half_width)
        else:
            differences[metric] = Difference(value, *_middle_95(gain[1:]))
    return differences


def _half_width(gain: np.ndarray, sides: Sequence[np.ndarray]) -> float:
    """Half the interval's width, from the variance between seeds and that between videos.

    `gain` is (1 + resamples,), and each side (seeds, 1 + resamples). The variance between seeds is known from a few
    runs only, so it gets Student's factor, with Welch's degrees of freedom, and the other the normal one. What one
    seed happens to write for one video is in both, and is counted once.
    """
    by_seed = [float(side[:, 0].var(ddof=1)) / len(side) for side in sides]
    in_both = sum(float((side[:, 1:] - side[:, :1]).var(axis=0, ddof=1).mean()) / len(side) for side in sides)
    by_video = max(float(gain[1:].var()) - in_both, 0)
    spread = sum(variance**2 / (len(side) - 1) for variance, side in zip(by_seed, sides, strict=True))
    factor = students_factor(sum(by_seed) ** 2 / spread) if spread else 0
    combined = math.sqrt(factor**2 * sum(by_seed) + _NORMAL_FACTOR**2 * by_video)
    return max(combined, _NORMAL_FACTOR * float(gain[1:].std()))  # seeds that agree by luck must not narrow it


def students_factor(freedom: float) -> float:
    """The 97.5% point of Student's t. Written as sqrt(freedom) tan(a), its density is cos(a) ** (freedom - 1)."""
    edges = np.linspace(0, math.pi / 2, 20_001)
    mass = (np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1)).cumsum()
    return math.sqrt(freedom) * math.tan(np.interp(0.95 * mass[-1], mass, edges[1:]))


def _resampled(runs: Sequence[PerVideo]) -> dict[str, np.ndarray]:
    """The scores of each metric that all runs have, as (runs, 1 + resamples). The first is of the videos unchanged."""
    videos = sorted(set(runs[0]).intersection(*runs))
    if not videos:
        raise InputError("These runs scored no video in common, so they cannot be compared.")
    names = [name for name in ("BLEU", "METEOR", "ROUGE-L", "CIDEr") if all(name in run[videos[0]] for run in runs)]
    statistics = {name: np.array([[run[video][name] for run in runs] for video in videos], float) for name in names}

    # BLEU and METEOR come from pooled counts; they are not means of the videos' scores as the others are.
    scores: dict[str, np.ndarray] = {}
    for name, totals in _resampled_totals(statistics, len(videos)).items():
        if name == "BLEU":
            bleu = 100 * np.array([list(map(bleu_scores, run)) for run in totals.tolist()])
            scores |= {metric: bleu[..., order] for order, metric in enumerate(BLEU_NAMES)}
        elif name == "METEOR":
            scores[name] = 100 * np.array([list(map(meteor_score, run)) for run in totals.tolist()])
        else:
            scores[name] = totals / len(videos)
    return scores


def _resampled_totals(statistics: Mapping[str, np.ndarray], videos: int) -> dict[str, np.ndarray]:
    """Sum each statistic over all the videos, and then over each draw of them with replacement.

    A statistic is (videos, runs, ...), and its totals are (runs, 1 + resamples, ...). All see the same draws.
    """
    totals = {name: [values.sum(axis=0, keepdims=True)] for name, values in statistics.items()}
    generator = np.random.default_rng(0)
    for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE):
        draws = generator.integers(videos, size=(_RESAMPLES_AT_ONCE, videos))
        times_drawn = np.array([np.bincount(draw, minlength=videos) for draw in draws], float)
        for name, values in statistics.items():
            totals[name].append(np.tensordot(times_drawn, values, 1))
    return {name: np.concatenate(parts).swapaxes(0, 1) for name, parts in totals.items()}


def _middle_95(scores: np.ndarray) -> tuple[float, float]:
    """The ends of the range that holds the middle 95% of the scores."""
    low, high = np.percentile(scores, [2.5, 97.5])
    return float(low), float(high)
