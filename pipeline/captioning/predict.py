"""Captions for a corpus's validation and test clips, with what the model looked at."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from data.atomic import write_json
from data.errors import InputError
from pipeline.cache.files import CAPTIONS
from pipeline.captioning.generate import batch_size, explain, write
from pipeline.captioning.saved_model import SavedModel
from pipeline.corpus import Corpus
from pipeline.devices import choose_device
from pipeline.settings.records import Settings
from pipeline.training.phases import open_bank


def predict_splits(
    settings: Settings, corpus: Corpus, model_folder: Path, splits: Sequence[str], cache: Path, folder: Path
) -> None:
    """Only the test split is explained, since that is the one in the report's gallery."""
    model = SavedModel.load(model_folder, choose_device(settings.machine.device))
    for manifest, width in zip(corpus.manifests, model.card.sizes.streams, strict=True):
        if manifest.width != width:
            raise InputError(
                f"{manifest.identity.name} has {manifest.width} numbers a step, and the model was trained on {width}. "
                "Import the same kind of features as it was trained on."
            )
    streamed = replace(settings, machine=replace(settings.machine, resident_gigabytes=0))
    captions: dict[str, dict[str, dict]] = {split: {} for split in splits}
    for split in splits:
        for videos in open_bank(model, streamed, corpus, split, cache).batches(batch_size(settings.search)):
            for row, (best, *_) in enumerate(write(model, videos, settings.search, settings.words.max_words)):
                entry: dict[str, object] = {"caption": best.text}
                if split == "test":
                    seen = explain(model, videos.select([row]), best.words)
                    entry |= {"words": best.words, "attention": seen.attention.double().round(decimals=3).tolist()}
                    if seen.gates is not None:
                        entry["gates"] = seen.gates.double().round(decimals=3).tolist()
                captions[split][videos.ids[row]] = entry
    write_json(folder / CAPTIONS, captions)
