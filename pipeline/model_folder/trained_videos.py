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
from reelcap.data.spans import WHOLE, Span
from reelcap.data.video.filmstrips import filmstrip_path
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.plan import store_key
from reelcap.pipeline.features.stored import open_features
from reelcap.pipeline.model_folder.card import TRAINED_VIDEOS, require_whole

_SCORE_THEM_OPTION = "--set data.score_trained=true"
_OVERLAP_SECONDS = 0.1
"""Two spans of one file that share this much are taken for the same clip."""


@dataclass(frozen=True)
class TrainedVideos:
    """The files, and the parts of them, that a model was trained on."""

    spans: Mapping[str, Sequence[tuple[float, float | None]]]
    """By a file's digest, the start and end in seconds of each part that was used. An end of None is the file's."""
    standard: str | None
    """The standard split that they are the training part of, if they are."""
    complete: bool = True
    """False for a model that was fine-tuned from one with no such record."""

    @classmethod
    def of(cls, corpus: Corpus, cache: Path, earlier: "TrainedVideos | None") -> "TrainedVideos":
        """The record of a corpus's training split, added to the `earlier` one of any model that is fine-tuned."""
        spans = {digest: list(parts) for digest, parts in earlier.spans.items()} if earlier else {}
        for digest, (start, end) in _digests_and_spans(corpus.clips["train"], corpus, cache):
            spans.setdefault(digest, []).append((start, None if end == math.inf else end))
        if not earlier:
            return cls(spans, corpus.standard)
        standard = corpus.standard if earlier.standard == corpus.standard else None
        return cls(spans, standard, earlier.complete)

    def repeated(self, clips: Sequence[Clip], corpus: Corpus, cache: Path) -> list[str]:
        """The ids of those `clips` that were trained on, or that overlap a clip which was."""
        places = _digests_and_spans(clips, corpus, cache)
        return [clip.id for clip, (digest, span) in zip(clips, places, strict=True) if self._overlaps(digest, span)]

    def _overlaps(self, digest: str, span: Span) -> bool:
        """Whether a span of the file with this digest overlaps a part of it that was trained on."""
        start, end = span
        return any(
            min(end, trained_end or end) - max(start, trained_start) >= _OVERLAP_SECONDS
            for trained_start, trained_end in self.spans.get(digest, ())
        )

    def with_filmstrips(self, cache: Path) -> dict[str, str]:
        """The training clips whose filmstrips the cache has: by its key in the store, what to call each."""
        names = {}
        for digest, parts in self.spans.items():
            for start, end in parts:
                span = (start, math.inf if end is None else end)
                key = store_key(digest, None if span == WHOLE else span)
                if filmstrip_path(cache, key).is_file():
                    names[key] = f"the training file with the SHA-256 {digest[:12]}"
        return names

    def save(self, folder: Path) -> None:
        write_text(folder / TRAINED_VIDEOS, json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> "TrainedVideos | None":
        """The record in a model's folder; None for a model from before format 3, or one that was never trained."""
        path = folder / TRAINED_VIDEOS
        return cls(**json.loads(path.read_bytes())) if path.is_file() else None


UNKNOWN = TrainedVideos({}, None, complete=False)
"""What is known of a model that has no such record."""


def _digests_and_spans(clips: Sequence[Clip], corpus: Corpus, cache: Path) -> list[tuple[str, Span]]:
    """For each clip, the digest of its file and its span. Without files, the digest is of its imported features."""
    extracted = next((manifest for manifest in corpus.manifests if not manifest.identity.imported), None)
    if extracted:
        return [(extracted.files.get(clip.id, extracted.videos[clip.id]), clip.span or WHOLE) for clip in clips]
    streams = [open_features(manifest, cache) for manifest in corpus.manifests]
    features = (b"".join(stream[clip.id].tobytes() for stream in streams) for clip in clips)
    return [(hashlib.sha256(of_clip).hexdigest(), WHOLE) for of_clip in features]


def hold_out_trained(corpus: Corpus, model: Path, cache: Path, keep: bool) -> list[str]:
    """Count the scored clips that `model` was trained on, and take them out of the corpus unless told to `keep` them.

    A standard split stays whole for a model that was trained on it, since papers score it so, copies and all.
    Returns the notes that it has added to the corpus's.
    """
    require_whole(model, [TRAINED_VIDEOS])
    trained = TrainedVideos.load(model) or UNKNOWN
    notes = []
    if not trained.complete:
        notes.append("This model does not record all its training videos, so some of them may be among those scored.")
    corpus.earlier_training = trained.with_filmstrips(cache)
    if trained.spans:
        has_videos = not all(identity.imported for identity in corpus.identities)
        if has_videos and not corpus.earlier_training:
            notes.append(
                "This cache has none of the model's training videos, so re-encoded copies of them are not found."
            )
        is_same_standard_split = bool(trained.standard) and trained.standard == corpus.standard
        for split in corpus.scored_splits:
            notes += _hold_out_of_split(corpus, split, trained, cache, keep or is_same_standard_split)
    corpus.notes += notes
    return notes


def _hold_out_of_split(corpus: Corpus, split: str, trained: TrainedVideos, cache: Path, keep: bool) -> list[str]:
    """Count one split's clips that were trained on, and take them out unless told to `keep` them. Gives any note.

    A split that would be left empty is refused, unless nothing is being trained and a later split can be scored.
    """
    clips = [clip for clip in corpus.clips[split] if clip.captions]
    repeats = trained.repeated(clips, corpus, cache)
    if not repeats:
        return []
    fact = f"The model was trained on {len(repeats):,} of the {len(clips):,} {split} clips ({some(repeats)})."
    if keep:
        corpus.count_trained(split, repeats, leave_out=False)
        return [f"{fact} They are scored with the rest, so these scores are too high."]
    if len(repeats) == len(clips) and (corpus.clips["train"] or split == corpus.scored_splits[-1]):
        raise InputError(f"{fact} Give other videos, or add {_SCORE_THEM_OPTION} to score these.")
    corpus.count_trained(split, repeats, leave_out=True)
    return [f"{fact} They are left out; {_SCORE_THEM_OPTION} scores them too."]
