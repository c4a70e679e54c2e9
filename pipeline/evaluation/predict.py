"""Captions for a corpus's validation and test clips, with what the model looked at."""

from collections.abc import Sequence
from pathlib import Path

import torch

from reelcap.data.atomic import write_json
from reelcap.data.spans import WHOLE
from reelcap.pipeline.captioning.backends.trained import TrainedBackend
from reelcap.pipeline.devices.choice import choose_device
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.live import DecodedClip
from reelcap.pipeline.features.stored import open_features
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
    """Only the test split is explained, since that is the one in the report's gallery."""
    model = SavedModel.load(model_folder, settings, cache, choose_device(settings.machine.device))
    backend, streams = TrainedBackend(model, settings), [open_features(one, cache) for one in corpus.manifests]
    captions: dict[str, dict[str, dict]] = {split: {} for split in splits}
    total, size = sum(len(corpus.clips[split]) for split in splits), backend.most_clips(1)
    for split in splits:
        for first in range(0, len(corpus.clips[split]), size):
            batch = {
                clip.id: DecodedClip(
                    clip.path or Path(clip.id),
                    *clip.span or WHOLE,
                    features=[stream[clip.id] for stream in streams],
                    category=clip.category,
                )
                for clip in corpus.clips[split][first : first + size]
            }
            for (name, clip), (best,) in zip(batch.items(), backend.caption(list(batch.values()), 1), strict=True):
                entry = captions[split][name] = {"caption": best.text, **({"cut": True} if best.cut else {})}
                if split == "test" and (seen := backend.explain(clip, best)):
                    entry |= {"words": best.words, "attention": _rounded(seen.attention)}
                    entry |= {} if seen.gates is None else {"gates": _rounded(seen.gates)}
            done = sum(map(len, captions.values()))
            update(done, total, f"{done:,} of {total:,} clips")
    write_json(folder / CAPTIONS, captions)


def _rounded(values: torch.Tensor) -> list:
    return values.cpu().double().round(decimals=3).tolist()
