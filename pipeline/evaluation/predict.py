"""Captions for a corpus's validation and test clips, with what the model looked at."""

from collections.abc import Sequence
from pathlib import Path

import torch

from reelcap.data.atomic import write_json
from reelcap.data.datasets.dataset import Clip
from reelcap.data.spans import WHOLE
from reelcap.pipeline.captioning.backends.backend import Candidate
from reelcap.pipeline.captioning.backends.trained import TrainedBackend
from reelcap.pipeline.devices.choice import choose_device
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.live import DecodedClip
from reelcap.pipeline.features.stored import StoredFeatures, open_features
from reelcap.pipeline.model_folder.saved_model import SavedModel
from reelcap.pipeline.progress import Update
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.storage.folders import CAPTIONS


def predict_splits(
    settings: Settings,
    corpus: Corpus,
    model_folder: Path,
    splits: Sequence[str],
    cache: Path,
    folder: Path,
    update: Update,
) -> None:
    """Caption the splits' clips from their stored features, and write the predict stage's file into `folder`.

    Only the test split is explained, since that is the one in the report's gallery.
    """
    model = SavedModel.load(model_folder, settings, cache, choose_device(settings.machine.device))
    backend = TrainedBackend(model, settings)
    streams = [open_features(manifest, cache) for manifest in corpus.manifests]
    batch_size = backend.most_clips(1)
    total = sum(len(corpus.clips[split]) for split in splits)
    captions: dict[str, dict[str, dict]] = {split: {} for split in splits}
    for split in splits:
        for first in range(0, len(corpus.clips[split]), batch_size):
            clips = corpus.clips[split][first : first + batch_size]
            inputs = [_with_features(clip, streams) for clip in clips]
            for clip, clip_input, (best,) in zip(clips, inputs, backend.caption(inputs, 1), strict=True):
                entry: dict[str, object] = {"caption": best.text}
                if best.cut:
                    entry["cut"] = True
                if split == "test":
                    entry |= _explanation(backend, clip_input, best)
                captions[split][clip.id] = entry
            done = sum(map(len, captions.values()))
            update(done, total, f"{done:,} of {total:,} clips")
    write_json(folder / CAPTIONS, captions)


def _with_features(clip: Clip, streams: Sequence[StoredFeatures]) -> DecodedClip:
    """A dataset's clip as a back end takes it, with its features from the store."""
    start, end = clip.span or WHOLE
    features = [stream[clip.id] for stream in streams]
    return DecodedClip(clip.path or Path(clip.id), start, end, features=features, category=clip.category)


def _explanation(backend: TrainedBackend, clip: DecodedClip, caption: Candidate) -> dict[str, object]:
    """The caption's words with the model's attention and gates for each; nothing if the model cannot explain."""
    explanation = backend.explain(clip, caption)
    if not explanation:
        return {}
    fields: dict[str, object] = {"words": caption.words, "attention": _rounded(explanation.attention)}
    if explanation.gates is not None:
        fields["gates"] = _rounded(explanation.gates)
    return fields


def _rounded(values: torch.Tensor) -> list:
    return values.cpu().double().round(decimals=3).tolist()
