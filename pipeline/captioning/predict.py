"""Captions for a corpus's validation and test clips, with what the model looked at."""

from collections.abc import Sequence
from pathlib import Path

import torch

from data.atomic import write_json
from pipeline.cache.files import CAPTIONS
from pipeline.captioning.generate import batch_size, explain, generate
from pipeline.captioning.saved_model import SavedModel
from pipeline.corpus import Corpus
from pipeline.devices.choice import choose_device, name_device
from pipeline.progress import Update
from pipeline.settings.records import Settings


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
    name_device("Captioning", model.network.device, torch.float32)
    model.require_widths([manifest.width for manifest in corpus.manifests])
    captions: dict[str, dict[str, dict]] = {split: {} for split in splits}
    total = sum(len(corpus.clips[split]) for split in splits)
    for split in splits:
        for videos in model.bank(corpus, split, cache).batches(batch_size(model, settings.search)):
            for row, (best, *_) in enumerate(generate(model, videos, settings.search, model.card.max_words(settings))):
                entry: dict[str, object] = {"caption": best.text, **({"cut": True} if best.cut else {})}
                if split == "test" and (seen := explain(model, videos.select([row]), best)):
                    entry |= {
                        "words": best.words,
                        "attention": seen.attention.cpu().double().round(decimals=3).tolist(),
                    }
                    if seen.gates is not None:
                        entry["gates"] = seen.gates.cpu().double().round(decimals=3).tolist()
                captions[split][videos.ids[row]] = entry
            done = sum(map(len, captions.values()))
            update(done, total, f"{done:,} of {total:,} clips")
    write_json(folder / CAPTIONS, captions)
