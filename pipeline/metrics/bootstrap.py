"""95% intervals: how much a score owes to the choice of clips, and to the seed."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from reelcap.data.errors import InputError
from reelcap.pipeline.metrics.bleu import BLEU_NAMES, bleu_scores
from reelcap.pipeline.metrics.meteor import meteor_score

PerVideo = Mapping[str, Mapping[str, Any]]  # `Scores.per_video`
Difference = tuple[float, float, float]
"""Its value, and its interval's low and high end."""

RESAMPLES, _AT_ONCE = 1000, 100
_NORMAL = 1.96


def intervals(per_video: PerVideo) -> dict[str, tuple[float, float]]:
    """The low and high end for each metric, times 100. CIDEr's word weights stay those of the whole split."""
    resampled = _resampled([per_video]) if per_video else {}
    return {metric: _middle(scores[0, 1:]) for metric, scores in resampled.items()}


def paired_intervals(
    runs: Sequence[PerVideo], baseline: Sequence[PerVideo], same_models: bool = False
) -> dict[str, Difference]:
    """By metric, how far `runs` score above `baseline`. Each side has one run for each seed, and its mean counts.

    Both see the same draws from the videos that every run scored. With `same_models`, the two runs of each seed share
    their training, whose luck then cancels.
    """
    differences = {}
    for metric, scores in _resampled([*runs, *baseline]).items():
        ours, theirs = scores[: len(runs)], scores[len(runs) :]
        gain = ours.mean(axis=0) - theirs.mean(axis=0)
        seeded = [side for side in ([ours - theirs] if same_models else [ours, theirs]) if len(side) > 1]
        value, reach = float(gain[0]), _reach(gain, seeded) if seeded else 0.0
        differences[metric] = (value, value - reach, value + reach) if seeded else (value, *_middle(gain[1:]))
    return differences


def _reach(gain: np.ndarray, sides: Sequence[np.ndarray]) -> float:
    """Half the interval's width, from the variance between seeds and that between videos.

    The first is known from a few runs only, so it gets Student's factor, with Welch's degrees of freedom, and the
    second the normal one. What one seed happens to write for one video is in both, and is counted once.
    """
    by_seed = [float(side[:, 0].var(ddof=1)) / len(side) for side in sides]
    in_both = sum(float((side[:, 1:] - side[:, :1]).var(axis=0, ddof=1).mean()) / len(side) for side in sides)
    by_video = max(float(gain[1:].var()) - in_both, 0)
    spread = sum(variance**2 / (len(side) - 1) for variance, side in zip(by_seed, sides, strict=True))
    factor = students_factor(sum(by_seed) ** 2 / spread) if spread else 0
    both = math.sqrt(factor**2 * sum(by_seed) + _NORMAL**2 * by_video)
    return max(both, _NORMAL * float(gain[1:].std()))  # seeds that agree by luck must not narrow it


def students_factor(freedom: float) -> float:
    """The 97.5% point of Student's t. Written as sqrt(freedom) tan(a), its density is cos(a) ** (freedom - 1)."""
    edges = np.linspace(0, math.pi / 2, 20_001)
    mass = (np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1)).cumsum()
    return math.sqrt(freedom) * math.tan(np.interp(0.95 * mass[-1], mass, edges[1:]))


def _resampled(runs: Sequence[PerVideo]) -> dict[str, np.ndarray]:
    """Each metric that all runs have, as (runs, 1 + resamples): first on the videos as they are."""
    videos = sorted(set(runs[0]).intersection(*runs))
    if not videos:
        raise InputError("These runs scored no video in common, so they cannot be compared.")
    names = [name for name in ("BLEU", "METEOR", "ROUGE-L", "CIDEr") if all(name in run[videos[0]] for run in runs)]
    statistics = {name: np.array([[run[video][name] for run in runs] for video in videos], float) for name in names}
    totals = {name: [values.sum(axis=0, keepdims=True)] for name, values in statistics.items()}
    chance = np.random.default_rng(0)
    for _ in range(RESAMPLES // _AT_ONCE):
        drawn = chance.integers(len(videos), size=(_AT_ONCE, len(videos)))
        counts = np.array([np.bincount(row, minlength=len(videos)) for row in drawn], float)
        for name, values in statistics.items():
            totals[name].append(np.tensordot(counts, values, 1))

    # BLEU and METEOR come from pooled counts; they are not means of the videos' scores as the others are.
    scores: dict[str, np.ndarray] = {}
    for name in names:
        pooled = np.concatenate(totals[name]).swapaxes(0, 1)
        if name == "BLEU":
            bleu = 100 * np.array([list(map(bleu_scores, run)) for run in pooled.tolist()])
            scores |= {metric: bleu[..., order] for order, metric in enumerate(BLEU_NAMES)}
        elif name == "METEOR":
            scores[name] = 100 * np.array([list(map(meteor_score, run)) for run in pooled.tolist()])
        else:
            scores[name] = pooled / len(videos)
    return scores


def _middle(scores: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(scores, [2.5, 97.5])
    return float(low), float(high)
