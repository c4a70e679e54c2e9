"""The model that step 1 starts from: new, or an earlier run's with room for new words and categories."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from data.errors import InputError
from data.text.vocabulary import SPECIAL, Vocabulary
from data.text.word_vectors import read_vectors
from models.captioner import END, UNKNOWN
from models.configs import Sizes
from models.registry import CAPTIONERS
from pipeline.captioning.card import ModelCard, model_folder
from pipeline.captioning.saved_model import SavedModel
from pipeline.corpus import Corpus
from pipeline.settings.records import Settings
from pipeline.weights.word_vectors import vector_file

MUCH_UNKNOWN = 0.15


def first_model(
    settings: Settings, corpus: Corpus, references: Mapping[str, Sequence[Sequence[str]]], cache: Path
) -> tuple[SavedModel, list[str]]:
    """The model on the CPU, and notes for the user. `references` are the training split's tokens."""
    start_from, notes = settings.train.start_from, list[str]()
    earlier = SavedModel.load(model_folder(Path(start_from)), torch.device("cpu")) if start_from else None
    captions = (caption for video in references.values() for caption in video)
    vocabulary = Vocabulary.build(captions, settings.words.min_count, earlier.vocabulary.words if earlier else SPECIAL)
    if len(vocabulary) == len(SPECIAL):
        raise InputError(
            f"No word comes {settings.words.min_count} times in the training captions. Lower words.min_count."
        )
    notes += _unknown_words(vocabulary, references, settings.words.min_count)
    labels = sorted({clip.category for clip in corpus.clips["train"] if clip.category and settings.inputs.category})
    labels = list(dict.fromkeys([*(earlier.card.categories if earlier else []), *labels]))
    if settings.inputs.category and not labels:
        notes.append("inputs.category is set, but no training video has a category, so the model takes none.")
    label_vectors = _label_vectors(labels, settings.words.category_vectors, cache)

    sizes = Sizes(
        streams=tuple(manifest.width for manifest in corpus.manifests),
        steps=settings.steps,
        words=len(vocabulary),
        categories=len(labels),
    )
    card = ModelCard(
        model=settings.model,
        config=settings.model_config,
        inputs=settings.inputs,
        sizes=sizes if label_vectors is None else replace(sizes, category_width=label_vectors.shape[1]),
        streams=corpus.identities,
        categories=labels,
    )
    network = CAPTIONERS[card.model](card.config, card.inputs, card.sizes)
    model = SavedModel(card, network, vocabulary)
    with torch.no_grad():
        network.output.bias.copy_(word_prior(vocabulary, references))
        if settings.words.vectors:
            notes.append(_start_embeddings(model, settings, cache))
        if label_vectors is not None and network.inputs.categories is not None:
            network.inputs.categories.weight.copy_(label_vectors)
        if earlier:
            _take_over(model, earlier, start_from)
            notes.append(f"Fine-tuned from an earlier run, with {len(vocabulary) - len(earlier.vocabulary)} new words.")
    return model, notes


def _unknown_words(
    vocabulary: Vocabulary, references: Mapping[str, Sequence[Sequence[str]]], min_count: int
) -> list[str]:
    words = [word for video in references.values() for caption in video for word in vocabulary.encode(caption)]
    if (share := words.count(UNKNOWN) / max(1, len(words))) < MUCH_UNKNOWN:
        return []
    return [
        f"{share:.0%} of the training captions' words come fewer than {min_count} times, so the model can never "
        "write them. Add --set words.min_count=1."
    ]


def word_prior(vocabulary: Vocabulary, references: Mapping[str, Sequence[Sequence[str]]]) -> torch.Tensor:
    """Each word's log-frequency. Without it as the first bias, stacked LSTMs saturate to supply it, and stay so."""
    words = [word for video in references.values() for caption in video for word in (*vocabulary.encode(caption), END)]
    counts = torch.bincount(torch.tensor(words), minlength=len(vocabulary)) + 1
    return (counts / counts.sum()).log()


def _start_embeddings(model: SavedModel, settings: Settings, cache: Path) -> str:
    """Vectors are scaled to the size of the random ones that the missing words keep."""
    path, words = vector_file(settings.words.vectors, cache), model.vocabulary.words[len(SPECIAL) :]
    found = read_vectors(path, words)
    if not found:
        raise InputError(f"{path}: holds none of the vocabulary's words, such as {words[0]!r}.")
    vectors = torch.from_numpy(np.stack(list(found.values())))
    if vectors.shape[1] != settings.model_config.word_width:
        width = vectors.shape[1]
        raise InputError(f"{path}: its vectors have {width} numbers. Add --set {settings.model}.word_width={width}.")
    model.network.embedding.weight[model.vocabulary.encode(found)] = vectors / vectors.square().mean().sqrt()
    return f"{path.name} has vectors for {len(found):,} of {len(words):,} words ({len(found) / len(words):.0%})."


def _label_vectors(labels: list[str], source: str, cache: Path) -> torch.Tensor | None:
    """For a label such as "food/drink", the mean of its words' vectors."""
    if not (labels and source):
        return None
    path, parts = vector_file(source, cache), {label: re.findall(r"\w+", label.lower()) for label in labels}
    found = read_vectors(path, [word for words in parts.values() for word in words])
    if unknown := [label for label, words in parts.items() if not found.keys() & words]:
        raise InputError(
            f"{path}: no vector for the category {unknown[0]!r}. Set words.category_vectors= to learn them."
        )
    return torch.from_numpy(np.stack([np.mean([found[w] for w in words if w in found], 0) for words in parts.values()]))


def _take_over(model: SavedModel, earlier: SavedModel, run: str) -> None:
    def shape(card: ModelCard) -> dict[str, object]:
        config = {f"{card.model}.{key}": value for key, value in asdict(card.config).items() if key != "dropout"}
        # Another dataset's imported features have another digest, and are taken on trust.
        streams = [(one.name, one.steps) if one.imported else one for one in card.streams], card.sizes.streams
        return {"model": card.model, "streams": streams, **config, "category": card.sizes.category_width}

    ours, theirs = shape(model.card), shape(earlier.card)
    if differing := [key for key in ours if ours[key] != theirs.get(key)]:
        raise InputError(
            f"{run}: its model differs from this run's in {differing[0]}. To fine-tune it, start from its settings: "
            f"reelcap run {run}/config.toml --from {run} ..."
        )
    weights = model.network.state_dict()
    for name, value in earlier.network.state_dict().items():
        weights[name][: len(value)] = value  # new words and categories follow the old ones
