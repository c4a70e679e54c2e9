"""What to try next. Each line follows from something that the run measured, and never from its test split."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from reelcap.data.text.language import is_english
from reelcap.models.registry import CAPTIONERS
from reelcap.pipeline.evaluation.baselines import CONSTANT, LABELS, NEAREST, Baselines
from reelcap.pipeline.metrics.scoring import Scores
from reelcap.pipeline.progress import Epoch
from reelcap.pipeline.settings.records import Settings, TrainSettings

NEARLY_PERFECT_ROUGE = 85
"""Above this there is little left to gain. People score about 50 against each other."""
FALL = 0.15
RISE = 0.08
NOISE = 2.0
"""Validation CIDEr must move by the share `FALL` or `RISE`, and by this many points, to count as falling or rising."""
MUCH_UNKNOWN = 0.1
FEW_TRAINING_VIDEOS = 300
"""In docs/reference/results.md, `pretrained` is far ahead of `best` with 200 videos, and level with it at 600."""
_WEAK_ENCODERS = ("resnet18", "resnet34", "mobilenet", "frame-difference", "log-mel")


def advice(
    settings: Settings, history: Mapping[str, Any], validation: Scores, baselines: Baselines, videos: int
) -> list[str]:
    """Lines of advice for a run. `history` is its history.json, and `videos` counts its training clips."""
    if validation.values["ROUGE-L"] >= NEARLY_PERFECT_ROUGE:
        return _constant_streams(settings, baselines)
    lines = []
    if len(validation.per_video) > 1:  # on one clip CIDEr is always 0
        cider = validation.values["CIDEr"]
        lines += _poor_search(settings, cider, history["epochs"], baselines)
        if not lines:
            lines += _no_better_than_a_baseline(settings, cider, baselines)
        lines += _curve(settings, [epoch for epoch in history["epochs"] if epoch["stage"] == "step 1"])
    lines += _rare_words(settings, history.get("unknown_share", 0))
    lines += _constant_streams(settings, baselines)
    lines += _other_preset(settings, videos, is_english(validation.language))
    return lines


def _poor_search(settings: Settings, cider: float, epochs: Sequence[Epoch], baselines: Baselines) -> list[str]:
    """Advice if the search scores far below the greedy one of the last epoch, which is never better than the kept."""
    if settings.search.beam == 1 or not epochs:
        return []
    greedy = epochs[-1]["val_cider"]
    if cider + NOISE >= (1 - 2 * FALL) * greedy:
        return []
    _, baseline_cider = _best_baseline(baselines)
    if greedy <= baseline_cider:  # so the model is at fault
        return []
    sign = f"Validation CIDEr is {cider:.1f} with this search, and was {greedy:.1f} with greedy search in training"
    changes = "--set search.beam=1"
    if settings.search.length_penalty < 1:
        changes += ", or --set search.length_penalty=1"
    return [f"{sign}: {changes}."]


def _best_baseline(baselines: Baselines) -> tuple[str, float]:
    """The name and the validation CIDEr of the better of the two baselines that use the training clips."""
    ciders = [(name, baselines.scores["val"][name]["CIDEr"]) for name in (CONSTANT, NEAREST)]
    return max(ciders, key=lambda pair: pair[1])


def _no_better_than_a_baseline(settings: Settings, cider: float, baselines: Baselines) -> list[str]:
    """Advice if a baseline's validation CIDEr is at least the model's."""
    name, baseline_cider = _best_baseline(baselines)
    if cider > baseline_cider:
        return []
    figures = f"validation CIDEr {cider:.1f} against {baseline_cider:.1f}"
    sign = f"The model is no better than the baseline “{LABELS[name]}” ({figures})."
    more_epochs = f"train.epochs={2 * settings.train.epochs or TrainSettings.epochs}"
    if name == CONSTANT:
        change = more_epochs if settings.train.start_from else f"steps={2 * settings.steps}"
        return [
            f"{sign} Nor do similar videos have similar captions, so check that the captions belong to their videos: "
            f"`reelcap frames` shows what the model sees. If they do, try --set {change}."
        ]
    if not settings.search.neighbours:
        consensus = "--set train.keep_captions=true --set search.neighbours=16 --set search.beam=20"
        return [f"{sign} Let it use such videos: {consensus}."]
    return [f"{sign} The features hold more than it has learnt: --set {more_epochs}."]


def _curve(settings: Settings, epochs: Sequence[Epoch]) -> list[str]:
    """Advice if validation CIDEr fell while the loss did, or was still rising at the end.

    Scores are averaged over a quarter of the epochs, since single ones jump about.
    """
    scores = [epoch["val_cider"] for epoch in epochs]
    width = max(1, len(epochs) // 4)
    means = [fmean(scores[start : start + width]) for start in range(len(scores) - width + 1)]
    if len(means) < 2:
        return []
    peak = max(means)
    last = means[-1]
    peak_start = means.index(peak)
    best = max(range(peak_start, peak_start + width), key=lambda epoch: scores[epoch])
    if peak - last > max(FALL * peak, NOISE) and epochs[-1]["loss"] < epochs[best]["loss"]:
        changes = f"--set train.epochs={best + 1}"
        dropout = min(0.7, settings.inputs.dropout + 0.2)
        if dropout > settings.inputs.dropout:
            changes += f", or --set inputs.dropout={dropout:.1f}"
        return [
            f"Greedy validation CIDEr fell from {peak:.1f} to {last:.1f} after epoch {best + 1} while the "
            f"loss fell, so the model is learning its training clips by heart: {changes}."
        ]
    before = means[-1 - width]
    ended_at_its_best = len(epochs) == settings.train.epochs and scores[-1] >= 0.98 * max(scores)
    if ended_at_its_best and last - before > max(RISE * before, NOISE):
        return [
            f"Greedy validation CIDEr was still rising at the last epoch, from {before:.1f} to {last:.1f}: "
            f"--set train.epochs={2 * len(epochs)}."
        ]
    return []


def _rare_words(settings: Settings, unknown_share: float) -> list[str]:
    """Advice if `words.min_count` keeps much of the training captions out of the vocabulary."""
    if unknown_share < MUCH_UNKNOWN or settings.words.min_count <= 1:
        return []
    return [
        f"{unknown_share:.0%} of the training captions' words come fewer than {settings.words.min_count} times, so the "
        "model can never write them: --set words.min_count=1."
    ]


def _constant_streams(settings: Settings, baselines: Baselines) -> list[str]:
    """Advice to drop each stream that is the same for every clip, or to replace it if all are."""
    any_varies = set(settings.extractors) - set(baselines.constant_streams)
    if settings.train.start_from and not any_varies:  # fine-tuning cannot replace a stream
        return []
    replacement = "" if any_varies else "resnet18.a1_in1k"
    return [
        f"The stream {name} is the same for every training clip, so it tells the model nothing: "
        f"--set streams.{role}={replacement}"
        for role, name in settings.streams.items()
        if name in baselines.constant_streams
    ]


def _other_preset(settings: Settings, videos: int, english: bool) -> list[str]:
    """Advice to try another preset, if a model was trained from nothing on few clips or on weak features."""
    if CAPTIONERS[settings.model].pretrained or settings.train.start_from:
        return []
    if videos < FEW_TRAINING_VIDEOS and english:
        return [f"{videos:,} training clips are few to learn English from. `reelcap run pretrained` knows it already."]
    if all(name.startswith(_WEAK_ENCODERS) for name in settings.extractors):
        return [
            f"The features ({', '.join(settings.extractors)}) are those of small encoders. `reelcap run best` has a "
            "far stronger one, which is what gains most."
        ]
    return []
