"""Captions for a corpus's validation and test clips, with what the model looked at."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from data.atomic import write_json
from data.errors import InputError
from pipeline.corpus import Corpus
from pipeline.devices import choose_device
from pipeline.saved_model import SavedModel
from pipeline.settings import Settings
from pipeline.stages import CAPTIONS
from pipeline.training.steps import open_bank
from pipeline.writing import batch_size, explain, write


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
