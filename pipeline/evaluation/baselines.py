"""What a run's own data scores with no model, so that one can see whether the model has learnt anything."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from reelcap.data.datasets.dataset import Clip
from reelcap.data.datasets.splits import stable_fraction
from reelcap.data.text.words import scored_text
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.stored import open_features
from reelcap.pipeline.metrics.grams import GramIndex
from reelcap.pipeline.metrics.scoring import Predictions, ReferenceTexts, score_splits

CONSTANT = "constant"
NEAREST = "nearest"
PERSON = "person"
LABELS = {CONSTANT: "one caption for all", NEAREST: "nearest training video", PERSON: "one person"}
MEANINGS = {
    CONSTANT: "the best single caption",
    NEAREST: "the nearest training video's",
    PERSON: "one reference against the others",
}
_SHORTLIST = 100
"""The captions that are tried as the constant one."""
_MOST_JUDGES = 1000
"""The training clips against which they are scored."""
_MOST_WIDTH = 4096
"""A wider stream is thinned out before clips are compared by it."""


@dataclass(frozen=True)
class Baselines:
    scores: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    """By split, baseline and metric. METEOR is left out, since it would make scoring four times as slow."""
    caption: str = ""
    """The caption that `CONSTANT` gives to every clip."""
    constant_streams: list[str] = field(default_factory=list)
    """Extractors whose features are the same for every training clip."""


def measure_baselines(corpus: Corpus, splits: Sequence[str], cache: Path) -> Baselines:
    """Score the baselines on some splits. Without training clips, as in `evaluate`, there is only `PERSON`."""
    clips_by_split = {split: [clip for clip in corpus.clips[split] if clip.captions] for split in splits}
    clips = [clip for split_clips in clips_by_split.values() for clip in split_clips]
    training = corpus.clips["train"]
    if not (training and clips):
        return Baselines(_scores(clips_by_split, {}, corpus.language))

    index = GramIndex.of([list(map(scored_text, clip.captions)) for clip in training])
    caption = _best_caption(training, index)
    training_vectors, constant_streams = _mean_features(corpus, training, cache)
    vectors, _ = _mean_features(corpus, clips, cache)
    neighbours = _nearest(training_vectors, vectors)
    central = {row: _central_caption(training[row], row, index) for row in set(neighbours)}
    predictions = {
        CONSTANT: {clip.id: caption for clip in clips},
        NEAREST: {clip.id: central[row] for clip, row in zip(clips, neighbours, strict=True)},
    }
    return Baselines(_scores(clips_by_split, predictions, corpus.language), caption, constant_streams)


def _scores(
    clips_by_split: Mapping[str, Sequence[Clip]], predictions: Mapping[str, Predictions], language: str
) -> dict[str, dict[str, dict[str, float]]]:
    """By split, baseline and metric: the scores of each baseline's `predictions`, and of `PERSON` if there is one."""
    sets: dict[str, tuple[Predictions, ReferenceTexts]] = {}
    for split, clips in clips_by_split.items():
        if not clips:
            continue
        references = {clip.id: clip.captions for clip in clips}
        for name, captions in predictions.items():
            sets[f"{split} {name}"] = {clip.id: captions[clip.id] for clip in clips}, references
        with_several = [clip for clip in clips if len(clip.captions) > 1]
        if len(with_several) > len(clips) / 2:
            sets[f"{split} {PERSON}"] = _one_against_the_rest(with_several)
    scores: dict[str, dict[str, dict[str, float]]] = {}
    if sets:
        for key, result in score_splits(sets, meteor=False, language=language).items():
            split, name = key.split()
            scores.setdefault(split, {})[name] = result.values
    return scores


def _best_caption(training: Sequence[Clip], index: GramIndex) -> str:
    """The training caption with the highest mean CIDEr over the training clips, of those that an estimate favours."""
    captions = [caption for clip in training for caption in clip.captions]
    most_typical_first = (-index.typicality()).argsort(kind="stable")
    shortlist = list(dict.fromkeys(captions[place] for place in most_typical_first))[:_SHORTLIST]
    judges = np.arange(0, len(training), 1 + len(training) // _MOST_JUDGES)
    ciders = index.cider(list(map(scored_text, shortlist)), np.tile(judges, (len(shortlist), 1)))
    return shortlist[ciders.mean(axis=1).argmax()]


def _central_caption(clip: Clip, row: int, index: GramIndex) -> str:
    """The caption of a training clip that agrees best with all of its captions. `row` is its place in the index."""
    ciders = index.cider(list(map(scored_text, clip.captions)), [row] * len(clip.captions))
    return clip.captions[ciders.argmax()]


def _mean_features(corpus: Corpus, clips: Sequence[Clip], cache: Path) -> tuple[np.ndarray, list[str]]:
    """Each clip's features averaged over time, and the names of the streams that are the same for all the clips."""
    streams = []
    constant_streams = []
    for manifest in corpus.manifests:
        stored = open_features(manifest, cache)
        stride = math.ceil(manifest.width / _MOST_WIDTH)
        first = stored[clips[0].id]
        is_constant = True
        means = []
        for clip in clips:
            features = stored[clip.id]
            if is_constant and not np.allclose(features, first):
                is_constant = False
            means.append(features[:, ::stride].mean(axis=0))
        streams.append(np.stack(means))
        if is_constant:
            constant_streams.append(manifest.identity.name)
    return np.hstack(streams), constant_streams


def _nearest(training: np.ndarray, others: np.ndarray) -> list[int]:
    """For each row of `others`, the nearest row of `training`, by the cosine of standardised features."""
    mean = training.mean(axis=0)
    deviation = training.std(axis=0)
    scale = np.where(deviation > 1e-6, 1 / np.maximum(deviation, deviation.mean() / 10 + 1e-6), 0).astype(np.float32)
    directions = (training - mean) * scale
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-12
    blocks = np.array_split((others - mean) * scale, 1 + len(others) // 512)
    return [row for block in blocks for row in (block @ directions.T).argmax(axis=1).tolist()]


def _one_against_the_rest(clips: Sequence[Clip]) -> tuple[Predictions, ReferenceTexts]:
    """One reference of each clip as a prediction, and its other references.

    That one is drawn by the clip's id, since files often sort captions by length.
    """
    predictions = {}
    references = {}
    for clip in clips:
        place = int(stable_fraction(f"reference/{clip.id}") * len(clip.captions))
        predictions[clip.id] = clip.captions[place]
        references[clip.id] = clip.captions[:place] + clip.captions[place + 1 :]
    return predictions, references
