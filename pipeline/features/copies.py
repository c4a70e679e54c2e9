"""Scored clips that are copies of training clips in other bytes: remuxed, encoded again or resized.

Clips are compared by their filmstrips, so the answer does not depend on the extractors. Imported features have none,
and are compared themselves. Distances are root mean squares, in levels from 0 to 255.
"""

import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from reelcap.data.datasets.check import FEW_VIDEOS
from reelcap.data.datasets.dataset import Clip
from reelcap.data.ids import some
from reelcap.data.video.filmstrips import FRAMES
from reelcap.data.video.grid import resample
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.stored import filmstrip, open_features

FRAME_SIZE = 16, 12
UNRELATED = 64
"""The usual distance between two clips that have nothing in common. Features are scaled to it."""
CLOSE = 6
"""The most by which a copy's mean picture differs from its original's, nearly everywhere."""
NOISE = 2
"""Less motion than this may be the codec's alone."""
GAP = 3
"""A copy is this many times nearer to its original than to the clips that come next."""
NEAREST, TREES, LEAF_CLIPS, SKETCH_WIDTH = 5, 6, 256, 64


def find_copies(corpus: Corpus, splits: Sequence[str], cache: Path) -> dict[str, dict[str, str]]:
    """For each split that has any, each copy's id and its original's."""
    training, scored = corpus.clips["train"], [clip for one in splits for clip in corpus.clips[one] if clip.captions]
    clips, originals = [*training, *scored], [clip.id for clip in training]
    keys = _store_keys(clips, corpus)
    earlier = sorted(corpus.earlier_training.keys() - keys)  # the very same files are counted elsewhere
    if not scored or not (training or earlier):
        return {}
    if (sketches := _of_filmstrips([*earlier, *keys], cache)) is None:
        if not training:
            return {}
        sketches, earlier = _of_features(clips, corpus, cache), []
    originals[:0] = map(corpus.earlier_training.__getitem__, earlier)
    found: dict[str, dict[str, str]] = {}
    for row, original in copies_among(sketches, len(originals)):
        copy = scored[row - len(originals)]
        found.setdefault(copy.split, {})[copy.id] = originals[original]
    return found


def training_sources(corpus: Corpus, cache: Path) -> list[str]:
    """A name for each training clip, which is the same for those of one video, of one group, or that are copies."""
    clips = corpus.clips["train"]
    if (sketches := _of_filmstrips(keys := _store_keys(clips, corpus), cache)) is None:
        sketches = _of_features(clips, corpus, cache)
    links = [(clips[copy].id, clips[original].id) for copy, original in copies_among(sketches)]
    for clip, key in zip(clips, keys, strict=True):
        marks = {"video": clip.video or clip.id, "group": clip.group, "features": key}
        links += [(clip.id, f"{kind}\0{mark}") for kind, mark in marks.items() if mark]
    parents: dict[str, str] = {}

    def root(name: str) -> str:
        while (parent := parents.get(name, name)) != name:
            parents[name] = parents.get(parent, parent)
            name = parents[name]
        return name

    for one, other in links:
        parents[root(one)] = root(other)
    return [root(clip.id) for clip in clips]


def copies_note(split: str, copies: Mapping[str, str], scored: int) -> str:
    named = some((f"{copy} (of {original})" for copy, original in copies.items()), shown=10)
    return (
        f"{len(copies):,} of the {scored:,} {split} clips look like copies of training clips, which makes the scores "
        f"too high: {named}."
    ) + f" The other {scored - len(copies):,} are too few for CIDEr to mean much." * (
        0 < scored - len(copies) < FEW_VIDEOS
    )


def copies_among(sketches: np.ndarray, training: int = 0) -> list[tuple[int, int]]:
    """The rows of each copy and of its original. `sketches` is (clips, frames, numbers), the training clips first.

    Without `training`, any clip may be a copy of any other.
    """
    found = []
    for row, near in enumerate(_nearest(sketches, training), start=training):
        clip, others = sketches[row].astype(np.float32), sketches[near].astype(np.float32)
        order = np.argsort(distances := np.sqrt(np.square(others - clip).mean(axis=(1, 2))), kind="stable")
        if len(near) and _is_copy(clip, others[order], distances[order]):
            found.append((row, int(near[order[0]])))
    return found


def _is_copy(clip: np.ndarray, others: np.ndarray, distances: np.ndarray) -> bool:
    """A fixed camera's clips are all close. But they move differently, or if still, share their scene with many."""
    motion, unshared_motion = (np.sqrt(one.var(axis=0).mean()) for one in (clip, others[0] - clip))
    moves_alike = motion > NOISE and unshared_motion < motion / 2
    stands_out = (distances[1:NEAREST] > GAP * distances[0]).any()  # the original may have copies in training too
    if not stands_out or np.quantile(np.abs((others[0] - clip).mean(axis=0)), 0.97) > CLOSE:
        return moves_alike and distances[0] < min(1, motion / 20)
    if distances[0] == 0 < distances[1]:
        return True
    alone = np.median(np.abs(others[1] - clip)) > UNRELATED / 4
    return moves_alike or (alone and np.abs(others[0] - clip).max() <= 2 * CLOSE)


def _nearest(sketches: np.ndarray, training: int) -> list[np.ndarray]:
    """For each later row, training rows that are near it. Random trees keep the time close to linear."""
    chance, flat = np.random.default_rng(0), sketches.reshape(len(sketches), -1)
    directions = chance.standard_normal((flat.shape[1], SKETCH_WIDTH), np.float32)
    points = np.concatenate([block @ directions for block in np.array_split(flat, 1 + len(flat) // 4096)])
    points -= points.mean(axis=0)
    found: list[set[int]] = [set() for _ in range(training, len(points))]
    leaves = [np.arange(len(points))] * (TREES if len(points) > LEAF_CLIPS else 1)
    while leaves:
        if len(rows := leaves.pop()) > LEAF_CLIPS:
            first, second = points[chance.choice(rows, 2, replace=False)]
            leaves += np.array_split(rows[np.argsort(points[rows] @ (first - second))], 2)
            continue
        known, asked = rows[rows < training] if training else rows, rows[rows >= training]
        distances = np.square(points[known]).sum(axis=1) - 2 * points[asked] @ points[known].T
        for row, order in zip(asked, distances.argsort(axis=1)[:, : NEAREST + 1], strict=True):
            found[row - training].update(set(known[order].tolist()) - {row})
    return [np.array(sorted(rows), int) for rows in found]


def _store_keys(clips: Sequence[Clip], corpus: Corpus) -> list[str]:
    """Empty for a clip that was never decoded."""
    decoded = next((manifest.videos for manifest in corpus.manifests if not manifest.identity.imported), {})
    return [decoded.get(clip.id, "") for clip in clips]


def _of_filmstrips(keys: Sequence[str], cache: Path) -> np.ndarray | None:
    """None unless every clip has one."""
    with suppress(OSError):
        return np.array([filmstrip_sketch(filmstrip(key, cache) or b"") for key in keys])
    return None


def filmstrip_sketch(jpeg: bytes) -> np.ndarray:
    width, height = FRAME_SIZE
    strip = Image.open(io.BytesIO(jpeg)).convert("RGB").resize((FRAMES * width, height), Image.Resampling.BOX)
    return np.asarray(strip).reshape(height, FRAMES, -1).transpose(1, 0, 2).reshape(FRAMES, -1)


def _of_features(clips: Sequence[Clip], corpus: Corpus, cache: Path) -> np.ndarray:
    parts = []
    for manifest in corpus.manifests:
        features = open_features(manifest, cache)
        directions = np.random.default_rng(0).standard_normal((manifest.width, SKETCH_WIDTH), np.float32)
        part = np.array([resample(features[clip.id], FRAMES) @ directions for clip in clips])
        parts.append(part * UNRELATED / (np.sqrt(2 * part.var(axis=0).mean()) or np.inf))
    return np.concatenate(parts, axis=-1)
