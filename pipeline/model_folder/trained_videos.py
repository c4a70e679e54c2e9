"""The digests of the videos that a model has learnt from, so that they are not later scored as new."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from reelcap.data.atomic import write_text
from reelcap.data.datasets.dataset import Clip
from reelcap.data.errors import InputError
from reelcap.data.ids import some
from reelcap.data.spans import WHOLE
from reelcap.data.video.filmstrips import filmstrip_path
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.plan import store_key
from reelcap.pipeline.features.stored import open_features
from reelcap.pipeline.model_folder.card import TRAINED_VIDEOS, require_whole

_TO_ASK = "--set data.score_trained=true"
_OVERLAP_SECONDS = 0.1


@dataclass(frozen=True)
class TrainedVideos:
    spans: Mapping[str, Sequence[tuple[float, float | None]]]
    """By a file's digest, the parts of it that were used. None is its end."""
    standard: str | None
    """The standard split that they are the training part of, if they are."""
    complete: bool = True
    """False for a model that was fine-tuned from one with no such record."""

    @classmethod
    def of(cls, corpus: Corpus, cache: Path, earlier: "TrainedVideos | None") -> "TrainedVideos":
        """`earlier` is that of the model which is fine-tuned, if one is."""
        clips, spans = (
            corpus.clips["train"],
            {key: list(parts) for key, parts in (earlier.spans if earlier else {}).items()},
        )
        for digest, (start, end) in _places(clips, corpus, cache):
            spans.setdefault(digest, []).append((start, None if end == math.inf else end))
        standard = corpus.standard if not earlier or earlier.standard == corpus.standard else None
        return cls(spans, standard, not earlier or earlier.complete)

    def repeated(self, clips: Sequence[Clip], corpus: Corpus, cache: Path) -> list[str]:
        """The ids of the clips that are one of these, or overlap one."""
        return [
            clip.id
            for clip, (digest, (start, end)) in zip(clips, _places(clips, corpus, cache), strict=True)
            if any(
                min(end, last or end) - max(start, first) >= _OVERLAP_SECONDS
                for first, last in self.spans.get(digest, ())
            )
        ]

    def with_filmstrips(self, cache: Path) -> dict[str, str]:
        """By its key in the store, a name for each of these whose filmstrip is there."""
        names = {}
        for digest, parts in self.spans.items():
            for span in ((start, math.inf if end is None else end) for start, end in parts):
                if filmstrip_path(cache, key := store_key(digest, None if span == WHOLE else span)).is_file():
                    names[key] = f"the training file with the SHA-256 {digest[:12]}"
        return names

    def save(self, folder: Path) -> None:
        write_text(folder / TRAINED_VIDEOS, json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> "TrainedVideos | None":
        """None for a model from before format 3, and for one that was never trained."""
        path = folder / TRAINED_VIDEOS
        return cls(**json.loads(path.read_bytes())) if path.is_file() else None


UNKNOWN = TrainedVideos({}, None, complete=False)


def _places(clips: Sequence[Clip], corpus: Corpus, cache: Path) -> list[tuple[str, tuple[float, float]]]:
    """Each clip's file's digest and its span. Without files, the digest is of its imported features."""
    if own := next((manifest for manifest in corpus.manifests if not manifest.identity.imported), None):
        return [(own.files.get(clip.id, own.videos[clip.id]), clip.span or WHOLE) for clip in clips]
    streams = [open_features(manifest, cache) for manifest in corpus.manifests]
    return [(hashlib.sha256(b"".join(one[clip.id].tobytes() for one in streams)).hexdigest(), WHOLE) for clip in clips]


def hold_out_trained(corpus: Corpus, model: Path, cache: Path, keep: bool) -> list[str]:
    """Count the scored clips that `model` was trained on, and take them out of the corpus unless told to `keep` them.

    A standard split stays whole for a model that was trained on it, since papers score it so, copies and all.
    Returns the notes that it has added to the corpus's.
    """
    require_whole(model, [TRAINED_VIDEOS])
    trained, notes = TrainedVideos.load(model) or UNKNOWN, []
    if not trained.complete:
        notes.append("This model does not record all its training videos, so some of them may be among those scored.")
    corpus.earlier_training = trained.with_filmstrips(cache)
    if trained.spans and not corpus.earlier_training and not all(one.imported for one in corpus.identities):
        notes.append("This cache has none of the model's training videos, so re-encoded copies of them are not found.")
    for split in corpus.scored_splits if trained.spans else ():
        clips = [clip for clip in corpus.clips[split] if clip.captions]
        if not (repeats := trained.repeated(clips, corpus, cache)):
            continue
        said = f"The model was trained on {len(repeats):,} of the {len(clips):,} {split} clips ({some(repeats)})."
        if keep or (trained.standard and trained.standard == corpus.standard):
            notes.append(f"{said} They are scored with the rest, so these scores are too high.")
            corpus.count_trained(split, repeats, leave_out=False)
        elif len(repeats) == len(clips) and (corpus.clips["train"] or split == corpus.scored_splits[-1]):
            raise InputError(f"{said} Give other videos, or add {_TO_ASK} to score these.")
        else:
            notes.append(f"{said} They are left out; {_TO_ASK} scores them too.")
            corpus.count_trained(split, repeats, leave_out=True)
    corpus.notes += notes
    return notes
