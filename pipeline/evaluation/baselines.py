"""What a run's own data scores with no model, so that one can see whether the model has learnt anything."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from reelcap.data.datasets.dataset import Clip
from reelcap.data.datasets.splits import stable_fraction
from reelcap.data.text.words import scored_text
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.stored import open_features
from reelcap.pipeline.metrics.grams import GramIndex
from reelcap.pipeline.metrics.scoring import score_splits

CONSTANT, NEAREST, PERSON = "constant", "nearest", "person"
LABELS = {CONSTANT: "one caption for all", NEAREST: "nearest training video", PERSON: "one person"}
MEANINGS = {
    CONSTANT: "the best single caption",
    NEAREST: "the nearest training video's",
    PERSON: "one reference against the others",
}
_SHORTLIST, _JUDGES, _MOST_NUMBERS = 100, 1000, 4096


@dataclass(frozen=True)
class Baselines:
    scores: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    """By split, baseline and metric. METEOR is left out, since it would make scoring four times as slow."""
    caption: str = ""
    """The one that `CONSTANT` gives to every clip."""
    constant_streams: list[str] = field(default_factory=list)
    """Extractors whose features are the same for every training clip."""


def measure_baselines(corpus: Corpus, splits: Sequence[str], cache: Path) -> Baselines:
    """Without training clips, as in `evaluate`, there is only `PERSON`."""
    scored = {split: clips for split in splits if (clips := [clip for clip in corpus.clips[split] if clip.captions])}
    every, training = [clip for clips in scored.values() for clip in clips], corpus.clips["train"]
    guesses, caption, constant = dict[str, dict[str, str]](), "", list[str]()
    if training and every:
        texts = [list(map(scored_text, clip.captions)) for clip in training]
        index, (vectors, constant) = GramIndex.of(texts), _summaries(corpus, training, cache)
        caption = _best_caption(training, index)
        nearest = dict(
            zip((clip.id for clip in every), _nearest(vectors, _summaries(corpus, every, cache)[0]), strict=True)
        )
        # Of a video's captions, the one that agrees best with them all.
        central = {row: index.cider(texts[row], [row] * len(texts[row])).argmax() for row in set(nearest.values())}
        guesses[CONSTANT] = dict.fromkeys(nearest, caption)
        guesses[NEAREST] = {video: training[row].captions[central[row]] for video, row in nearest.items()}
    sets: dict[str, tuple[dict[str, str], dict[str, Sequence[str]]]] = {}
    for split, clips in scored.items():
        for name, guess in guesses.items():
            sets[f"{split} {name}"] = (
                {clip.id: guess[clip.id] for clip in clips},
                {clip.id: clip.captions for clip in clips},
            )
        if 2 * len(several := [clip for clip in clips if len(clip.captions) > 1]) > len(clips):
            sets[f"{split} {PERSON}"] = _one_against_the_rest(several)
    scores: dict[str, dict[str, dict[str, float]]] = {}
    for key, result in (score_splits(sets, meteor=False, language=corpus.language) if sets else {}).items():
        split, name = key.split()
        scores.setdefault(split, {})[name] = result.values
    return Baselines(scores, caption, constant)


def _best_caption(training: Sequence[Clip], index: GramIndex) -> str:
    """The training caption with the highest mean CIDEr over the training clips, among an estimate's first."""
    captions = [caption for clip in training for caption in clip.captions]
    shortlist = list(dict.fromkeys(captions[at] for at in (-index.typicality()).argsort(kind="stable")))[:_SHORTLIST]
    judges = np.arange(0, len(training), 1 + len(training) // _JUDGES)
    ciders = index.cider(list(map(scored_text, shortlist)), np.tile(judges, (len(shortlist), 1)))
    return shortlist[ciders.mean(axis=1).argmax()]


def _summaries(corpus: Corpus, clips: Sequence[Clip], cache: Path) -> tuple[np.ndarray, list[str]]:
    """Each clip's mean features, thinned out if they are very wide; and the streams that are the same for all clips."""
    parts, constant = [], []
    for manifest in corpus.manifests:
        stream, means, varies = open_features(manifest, cache), [], False
        first = stream[clips[0].id]
        for clip in clips:
            features = stream[clip.id]
            varies = varies or not np.allclose(features, first)
            means.append(features[:, :: -(-manifest.width // _MOST_NUMBERS)].mean(axis=0))
        parts.append(np.stack(means))
        constant += [] if varies else [manifest.identity.name]
    return np.hstack(parts), constant


def _nearest(training: np.ndarray, others: np.ndarray) -> list[int]:
    """By the cosine of standardised features."""
    mean, deviation = training.mean(axis=0), training.std(axis=0)
    scale = np.where(deviation > 1e-6, 1 / np.maximum(deviation, deviation.mean() / 10 + 1e-6), 0).astype(np.float32)
    directions = (training - mean) * scale
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-12
    blocks = np.array_split((others - mean) * scale, 1 + len(others) // 512)
    return [row for block in blocks for row in (block @ directions.T).argmax(axis=1).tolist()]


def drawn_reference(clip_id: str, references: Sequence[str]) -> int:
    """The place of the one that stands for a person's. It is drawn, since files often sort captions by length."""
    return int(stable_fraction(f"reference/{clip_id}") * len(references))


def _one_against_the_rest(clips: Sequence[Clip]) -> tuple[dict[str, str], dict[str, Sequence[str]]]:
    drawn = {clip: drawn_reference(clip.id, clip.captions) for clip in clips}
    return (
        {clip.id: clip.captions[at] for clip, at in drawn.items()},
        {clip.id: clip.captions[:at] + clip.captions[at + 1 :] for clip, at in drawn.items()},
    )
