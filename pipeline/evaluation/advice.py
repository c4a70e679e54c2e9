"""What to try next. Each line follows from something that the run measured, and never from its test split."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from reelcap.data.text.language import is_english
from reelcap.models.registry import CAPTIONERS
from reelcap.pipeline.evaluation.baselines import CONSTANT, LABELS, NEAREST, Baselines
from reelcap.pipeline.metrics.scoring import Scores
from reelcap.pipeline.settings.records import Settings

NEARLY_PERFECT_ROUGE = 85
"""Above this there is little left to gain. People score about 50 against each other."""
FALL, RISE, NOISE = 0.15, 0.08, 2.0
"""Validation CIDEr must move by these shares, and by this many points, to count as falling or rising."""
MUCH_UNKNOWN = 0.1
FEW_TRAINING_VIDEOS = 300
"""In docs/reference/results.md, `pretrained` is far ahead of `best` with 200 videos, and level with it at 600."""
_WEAK_ENCODERS = ("resnet18", "resnet34", "mobilenet", "frame-difference", "log-mel")


def advice(
    settings: Settings, history: Mapping[str, Any], validation: Scores, baselines: Baselines, videos: int
) -> list[str]:
    """`videos` counts the training clips."""
    if validation.values["ROUGE-L"] >= NEARLY_PERFECT_ROUGE:
        return list(_constant_streams(settings, baselines))
    cider, epochs = validation.values["CIDEr"], [epoch for epoch in history["epochs"] if epoch["stage"] == "step 1"]
    scored = [
        *(_search(settings, cider, history["epochs"], baselines) or _against_baselines(settings, cider, baselines)),
        *_curves(settings, epochs),
    ]
    return [
        *(scored if len(validation.per_video) > 1 else ()),  # on one clip CIDEr is always 0
        *_rare_words(settings, history.get("unknown_share", 0)),
        *_constant_streams(settings, baselines),
        *_other_preset(settings, videos, is_english(validation.language)),
    ]


def _search(settings: Settings, cider: float, epochs: Sequence[Mapping[str, float]], baselines: Baselines) -> list[str]:
    """Against the last epoch, which is never better than the one that was kept."""
    if settings.search.beam == 1 or not epochs or cider + NOISE >= (1 - 2 * FALL) * (greedy := epochs[-1]["val_cider"]):
        return []
    if greedy <= _best_baseline(baselines)[1]:  # so the model is at fault
        return []
    sign = f"Validation CIDEr is {cider:.1f} with this search, and was {greedy:.1f} with greedy search in training"
    return [
        f"{sign}: --set search.beam=1"
        + ", or --set search.length_penalty=1" * (settings.search.length_penalty < 1)
        + "."
    ]


def _best_baseline(baselines: Baselines) -> tuple[str, float]:
    """Its name and its validation CIDEr."""
    ciders = [(name, baselines.scores["val"][name]["CIDEr"]) for name in (CONSTANT, NEAREST)]
    return max(ciders, key=lambda pair: pair[1])


def _against_baselines(settings: Settings, cider: float, baselines: Baselines) -> Iterator[str]:
    name, theirs = _best_baseline(baselines)
    if cider > theirs:
        return
    figures = f"validation CIDEr {cider:.1f} against {theirs:.1f}"
    sign = f"The model is no better than the baseline “{LABELS[name]}” ({figures})."
    if name == CONSTANT:
        more = (
            f"train.epochs={2 * settings.train.epochs}" if settings.train.start_from else f"steps={2 * settings.steps}"
        )
        yield (
            f"{sign} Nor do similar videos have similar captions, so check that the captions belong to their videos: "
            f"`reelcap frames` shows what the model sees. If they do, try --set {more}."
        )
    elif not settings.search.neighbours:
        consensus = "--set train.keep_captions=true --set search.neighbours=16 --set search.beam=20"
        yield f"{sign} Let it use such videos: {consensus}."
    else:
        yield f"{sign} The features hold more than it has learnt: --set train.epochs={2 * settings.train.epochs}."


def _curves(settings: Settings, epochs: Sequence[Mapping[str, float]]) -> Iterator[str]:
    """Scores are averaged over a quarter of the epochs, since single ones jump about."""
    scores, width = [epoch["val_cider"] for epoch in epochs], max(1, len(epochs) // 4)
    means = [fmean(scores[at : at + width]) for at in range(len(scores) - width + 1)]
    if len(means) < 2:
        return
    peak, last, before = means.index(max(means)), means[-1], means[-1 - width]
    best = peak + scores[peak : peak + width].index(max(scores[peak : peak + width]))
    if means[peak] - last > max(FALL * means[peak], NOISE) and epochs[-1]["loss"] < epochs[best]["loss"]:
        dropout = min(0.7, settings.inputs.dropout + 0.2)
        yield (
            f"Greedy validation CIDEr fell from {means[peak]:.1f} to {last:.1f} after epoch {best + 1} while the "
            f"loss fell, so the model is learning its training clips by heart: --set train.epochs={best + 1}"
            + (f", or --set inputs.dropout={dropout:.1f}." if dropout > settings.inputs.dropout else ".")
        )
    elif (
        len(epochs) == settings.train.epochs
        and scores[-1] >= 0.98 * max(scores)
        and last - before > max(RISE * before, NOISE)
    ):
        yield (
            f"Greedy validation CIDEr was still rising at the last epoch, from {before:.1f} to {last:.1f}: "
            f"--set train.epochs={2 * len(epochs)}."
        )


def _rare_words(settings: Settings, share: float) -> Iterator[str]:
    if share >= MUCH_UNKNOWN and settings.words.min_count > 1:
        yield (
            f"{share:.0%} of the training captions' words come fewer than {settings.words.min_count} times, so the "
            "model can never write them: --set words.min_count=1."
        )


def _constant_streams(settings: Settings, baselines: Baselines) -> Iterator[str]:
    for role, name in settings.streams.items():
        if name in baselines.constant_streams and not settings.train.start_from:  # which keeps its streams
            other = "" if set(settings.extractors) - set(baselines.constant_streams) else "resnet18.a1_in1k"
            change = f"--set streams.{role}={other}"
            yield f"The stream {name} is the same for every training clip, so it tells the model nothing: {change}"


def _other_preset(settings: Settings, videos: int, english: bool) -> Iterator[str]:
    if CAPTIONERS[settings.model].pretrained or settings.train.start_from:
        return
    if videos < FEW_TRAINING_VIDEOS and english:
        yield f"{videos:,} training clips are few to learn English from. `reelcap run pretrained` knows it already."
    elif all(name.startswith(_WEAK_ENCODERS) for name in settings.extractors):
        yield (
            f"The features ({', '.join(settings.extractors)}) are those of small encoders. `reelcap run best` has a "
            "far stronger one, which is what gains most."
        )
