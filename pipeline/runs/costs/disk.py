"""The disk space that the rest of a run needs. Torch is imported only if a network is left to run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from reelcap.data.ids import counted_note
from reelcap.data.store.identity import Identity
from reelcap.data.store.store import Store
from reelcap.data.video.filmstrips import USUAL_BYTES, filmstrip_path
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.plan import Plan
from reelcap.pipeline.runs.costs.cost import Cost
from reelcap.pipeline.runs.costs.work_left import RunWork, StagesLeft
from reelcap.pipeline.runs.recipe import shared_extraction
from reelcap.pipeline.settings.records import Settings

if TYPE_CHECKING:
    from reelcap.pipeline.runs.costs.networks import ModelSizes

# The bytes of the small records, by what each is kept for.
_BYTES_A_RUN = 45_000
_BYTES_AN_EPOCH = 700
_BYTES_A_VIDEO = 500
_BYTES_A_STORED_ROW = 200
_BYTES_A_TRAINING_CLIP = 85
_BYTES_A_SCORED_CLIP = 600
_PHRASE_BYTES_A_CAPTION = 60
_BYTES_AN_ATTENTION_WEIGHT = 12
_FLOAT_BYTES = 4
_CHECKPOINT_COPIES = 8
"""The weights, the best weights and Adam's two means; and the same again while the next checkpoint is written."""


def disk_cost(work: RunWork, cache: Path) -> Cost:
    """The cost of a real run, which has no time in it."""
    work.install_plugins()
    return disk_cost_of_widths(work, feature_widths(work, cache), cache)


def feature_widths(work: RunWork, cache: Path, stood_in: bool = False) -> dict[Identity, int]:
    """The width of each of the run's streams. With `stood_in`, the recipe may name stand-in weights."""
    widths = {identity: Store(cache, identity).width for identity in work.plan.identities.values()}
    if work.plan.groups:
        from reelcap.pipeline.runs.costs.networks import feature_width, load_extractors

        for identity, extractor in load_extractors(work.plan, shared_extraction(work.recipe), cache, stood_in).items():
            widths[identity] = feature_width(extractor.network)
    return widths


def disk_cost_of_widths(
    work: RunWork, widths: Mapping[Identity, int], cache: Path, new_filmstrips: Sequence[int] = ()
) -> Cost:
    """The disk that the run needs for features of these widths. `new_filmstrips` are the bytes of some, if known."""
    filmstrip_bytes = _mean_filmstrip_bytes(work.plan, new_filmstrips, cache)
    cache_bytes = _feature_bytes(work.plan, widths, filmstrip_bytes, cache)
    out_bytes = 0.0
    checkpoint_bytes = 0
    for name, settings in work.recipe.items():
        left = work.left[name]
        corpus = work.planned_corpus(settings, widths)
        sizes = None
        if left.needs_network:
            from reelcap.pipeline.runs.costs.networks import model_sizes

            sizes = model_sizes(settings, corpus, cache)
        model_bytes = _model_bytes(settings, corpus, left, sizes)
        attention = _attention_weights(settings, corpus, sizes)
        cache_bytes += _stage_bytes(corpus, left, model_bytes, attention)
        out_bytes += model_bytes
        if work.scored:
            out_bytes += _report_bytes(corpus, filmstrip_bytes, attention)
        if sizes and left.phases:
            checkpoint_bytes = max(checkpoint_bytes, _CHECKPOINT_COPIES * sizes.weights_bytes)
    return replace(
        work.uncounted,
        sized=True,
        cache_bytes=cache_bytes,
        out_bytes=out_bytes,
        checkpoint_bytes=checkpoint_bytes,
        notes=known_failures_note(work.plan),
    )


def known_failures_note(plan: Plan) -> list[str]:
    return counted_note("Videos that are known to fail", [failure.video for failure in plan.failed])


def _mean_filmstrip_bytes(plan: Plan, new_filmstrips: Sequence[int], cache: Path) -> float:
    """The size of a filmstrip, judged by the new ones and some in the cache. It is 0 for a run with no video files."""
    if not plan.keys:
        return 0
    paths = (filmstrip_path(cache, key) for key in islice(plan.keys.values(), 100))
    sizes = [path.stat().st_size for path in paths if path.is_file()] + list(new_filmstrips)
    return fmean(sizes) if sizes else USUAL_BYTES


def _feature_bytes(plan: Plan, widths: Mapping[Identity, int], filmstrip_bytes: float, cache: Path) -> float:
    """What extraction adds to the cache. Identical videos have one key, and count once."""
    total = 0.0
    for key, clip in {clip.key: clip for clip in plan.wanted}.items():
        for identity in clip.identities:
            total += _FLOAT_BYTES * identity.steps * widths[identity] + _BYTES_A_STORED_ROW
        if not filmstrip_path(cache, key).exists():
            total += filmstrip_bytes + _BYTES_A_VIDEO
    return total


def _model_bytes(settings: Settings, corpus: Corpus, left: StagesLeft, sizes: ModelSizes | None) -> float:
    """The size of one trained model with its history: measured if it is cached, and otherwise worked out."""
    if left.model:
        return sum(path.stat().st_size for path in left.model.folder.iterdir())
    assert sizes  # since training is left
    clips = corpus.clips["train"]
    total = sizes.weights_bytes + sizes.tokenizer_bytes + _BYTES_A_TRAINING_CLIP * len(clips)
    total += _BYTES_AN_EPOCH * (settings.train.epochs + settings.step2.epochs)
    if settings.train.keep_captions:
        total += _FLOAT_BYTES * sizes.summary_width * len(clips)
        total += _PHRASE_BYTES_A_CAPTION * sum(len(clip.captions) for clip in clips)
    return total


def _attention_weights(settings: Settings, corpus: Corpus, sizes: ModelSizes | None) -> float:
    """How many numbers the explanations of the test split's captions hold."""
    if not (sizes and sizes.explains):
        return 0
    return len(corpus.clips["test"]) * settings.steps * sizes.caption_length


def _stage_bytes(corpus: Corpus, left: StagesLeft, model_bytes: float, attention_weights: float) -> float:
    """What the stages that are left of one model add to the cache."""
    total = model_bytes * len(left.phases)
    if "predict" in left.names:
        total += _BYTES_AN_ATTENTION_WEIGHT * attention_weights
    if "score" in left.names:
        total += _BYTES_A_SCORED_CLIP * (len(corpus.clips["val"]) + len(corpus.clips["test"]))
    return total


def _report_bytes(corpus: Corpus, filmstrip_bytes: float, attention_weights: float) -> float:
    """The size of a run's report, with its predictions and scores."""
    shown = corpus.clips["test"] or corpus.clips["val"]
    in_base64 = 4 / 3 * (filmstrip_bytes * len(shown) + attention_weights)
    references = sum(len(caption) + 4 for clip in shown for caption in clip.captions)
    return _BYTES_A_RUN + in_base64 + references + _BYTES_A_SCORED_CLIP / 2 * len(shown)
