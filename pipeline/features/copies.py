"""Scored clips that are copies of training clips in other bytes: remuxed, encoded again or resized.

Clips are compared by their filmstrips, so the answer does not depend on the extractors. Imported features have none,
and are compared themselves. Distances are root mean squares, in levels from 0 to 255.
"""

import io
from collections.abc import Mapping, Sequence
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
NEAREST = 5
"""How many of its nearest clips a clip is compared with."""
TREES = 6
LEAF_CLIPS = 256
SKETCH_WIDTH = 64


def find_copies(corpus: Corpus, splits: Sequence[str], cache: Path) -> dict[str, dict[str, str]]:
    """Find the scored clips that are copies of training clips. Gives, by split, each copy's id and its original's."""
    training = corpus.clips["train"]
    scored = [clip for split in splits for clip in corpus.clips[split] if clip.captions]
    clips = [*training, *scored]
    keys = _store_keys(clips, corpus)
    earlier_keys = sorted(corpus.earlier_training.keys() - keys)  # the very same files are counted elsewhere
    if not scored or not (training or earlier_keys):
        return {}
    originals = [clip.id for clip in training]
    sketches = _filmstrip_sketches([*earlier_keys, *keys], cache)
    if sketches is not None:
        originals = [corpus.earlier_training[key] for key in earlier_keys] + originals
    elif training:
        sketches = _feature_sketches(clips, corpus, cache)
    else:
        return {}
    copies: dict[str, dict[str, str]] = {}
    for row, original_row in copies_among(sketches, len(originals)):
        copy = scored[row - len(originals)]
        copies.setdefault(copy.split, {})[copy.id] = originals[original_row]
    return copies


def training_sources(corpus: Corpus, cache: Path) -> list[str]:
    """A name for each training clip, which is the same for those of one video, of one group, or that are copies."""
    clips = corpus.clips["train"]
    keys = _store_keys(clips, corpus)
    sketches = _filmstrip_sketches(keys, cache)
    if sketches is None:
        sketches = _feature_sketches(clips, corpus, cache)
    links = [(clips[copy].id, clips[original].id) for copy, original in copies_among(sketches)]
    for clip, key in zip(clips, keys, strict=True):
        marks = {"video": clip.video or clip.id, "group": clip.group, "features": key}
        links += [(clip.id, f"{kind}\0{mark}") for kind, mark in marks.items() if mark]
    return _component_names([clip.id for clip in clips], links)


def _component_names(names: Sequence[str], links: Sequence[tuple[str, str]]) -> list[str]:
    """For each name, one that stands for all those that a chain of links joins to it. This is union-find."""
    parents: dict[str, str] = {}

    def root(name: str) -> str:
        while (parent := parents.get(name, name)) != name:
            parents[name] = parents.get(parent, parent)
            name = parents[name]
        return name

    for first, second in links:
        parents[root(first)] = root(second)
    return [root(name) for name in names]


def copies_note(split: str, copies: Mapping[str, str], scored: int) -> str:
    """The warning that some of a split's `scored` clips are copies. `copies` gives each one's original."""
    named = some((f"{copy} (of {original})" for copy, original in copies.items()), shown=10)
    note = (
        f"{len(copies):,} of the {scored:,} {split} clips look like copies of training clips, which makes the scores "
        f"too high: {named}."
    )
    others = scored - len(copies)
    if 0 < others < FEW_VIDEOS:
        note += f" The other {others:,} are too few for CIDEr to mean much."
    return note


def copies_among(sketches: np.ndarray, training: int = 0) -> list[tuple[int, int]]:
    """The rows of each copy and of its original. `sketches` is (clips, frames, numbers), the training clips first.

    Without `training`, any clip may be a copy of any other.
    """
    pairs = []
    for row, near_rows in enumerate(_nearest(sketches, training), start=training):
        clip = sketches[row].astype(np.float32)
        others = sketches[near_rows].astype(np.float32)
        distances = np.sqrt(np.square(others - clip).mean(axis=(1, 2)))
        order = np.argsort(distances, kind="stable")
        if len(near_rows) and _is_copy(clip, others[order], distances[order]):
            pairs.append((row, int(near_rows[order[0]])))
    return pairs


def _is_copy(clip: np.ndarray, others: np.ndarray, distances: np.ndarray) -> bool:
    """Whether a clip's sketch is a copy of the first of `others`, which are sorted by their `distances` from it.

    A fixed camera's clips are all close. But they move differently, or if still, share their scene with many.
    """
    difference = others[0] - clip
    motion = _motion(clip)
    moves_alike = motion > NOISE and _motion(difference) < motion / 2
    stands_out = (distances[1:NEAREST] > GAP * distances[0]).any()  # the original may have copies in training too
    if not stands_out or np.quantile(np.abs(difference.mean(axis=0)), 0.97) > CLOSE:
        return moves_alike and distances[0] < min(1, motion / 20)
    if distances[0] == 0 < distances[1]:
        return True
    has_scene_of_its_own = np.median(np.abs(others[1] - clip)) > UNRELATED / 4
    return moves_alike or (has_scene_of_its_own and np.abs(difference).max() <= 2 * CLOSE)


def _motion(sketch: np.ndarray) -> float:
    """How much a sketch changes from frame to frame."""
    return np.sqrt(sketch.var(axis=0).mean())


def _nearest(sketches: np.ndarray, training: int) -> list[np.ndarray]:
    """For each row after the first `training`, the training rows that are near it; any rows if there are none.

    Random trees keep the time close to linear: rows are halved along a random line until few are left, and only
    those are compared.
    """
    random = np.random.default_rng(0)
    flat = sketches.reshape(len(sketches), -1)
    directions = random.standard_normal((flat.shape[1], SKETCH_WIDTH), np.float32)
    points = np.concatenate([block @ directions for block in np.array_split(flat, 1 + len(flat) // 4096)])
    points -= points.mean(axis=0)
    neighbours: list[set[int]] = [set() for _ in range(training, len(points))]
    trees = TREES if len(points) > LEAF_CLIPS else 1
    branches = [np.arange(len(points)) for _ in range(trees)]
    while branches:
        rows = branches.pop()
        if len(rows) > LEAF_CLIPS:
            first, second = points[random.choice(rows, 2, replace=False)]
            along_line = np.argsort(points[rows] @ (first - second))
            branches += np.array_split(rows[along_line], 2)
            continue
        candidates = rows[rows < training] if training else rows
        queries = rows[rows >= training]
        distances = np.square(points[candidates]).sum(axis=1) - 2 * points[queries] @ points[candidates].T
        for row, order in zip(queries, distances.argsort(axis=1)[:, : NEAREST + 1], strict=True):
            neighbours[row - training].update(set(candidates[order].tolist()) - {row})
    return [np.array(sorted(rows), int) for rows in neighbours]


def _store_keys(clips: Sequence[Clip], corpus: Corpus) -> list[str]:
    """Each clip's key in the store. It is empty for a clip that was never decoded."""
    decoded = next((manifest.videos for manifest in corpus.manifests if not manifest.identity.imported), {})
    return [decoded.get(clip.id, "") for clip in clips]


def _filmstrip_sketches(keys: Sequence[str], cache: Path) -> np.ndarray | None:
    """The sketches of the clips with these keys, or None unless every one has a filmstrip that can be read."""
    try:
        return np.array([filmstrip_sketch(filmstrip(key, cache) or b"") for key in keys])
    except OSError:
        return None


def filmstrip_sketch(jpeg: bytes) -> np.ndarray:
    """A filmstrip's frames at a tiny size, as (frames, numbers)."""
    width, height = FRAME_SIZE
    strip = Image.open(io.BytesIO(jpeg)).convert("RGB").resize((FRAMES * width, height), Image.Resampling.BOX)
    return np.asarray(strip).reshape(height, FRAMES, -1).transpose(1, 0, 2).reshape(FRAMES, -1)


def _feature_sketches(clips: Sequence[Clip], corpus: Corpus, cache: Path) -> np.ndarray:
    """Sketches made by projecting the clips' features at random, scaled so that distances are like filmstrips'."""
    parts = []
    for manifest in corpus.manifests:
        features = open_features(manifest, cache)
        directions = np.random.default_rng(0).standard_normal((manifest.width, SKETCH_WIDTH), np.float32)
        part = np.array([resample(features[clip.id], FRAMES) @ directions for clip in clips])
        usual_distance = np.sqrt(2 * part.var(axis=0).mean())
        parts.append(part * UNRELATED / (usual_distance or np.inf))  # identical clips give zeros
    return np.concatenate(parts, axis=-1)
