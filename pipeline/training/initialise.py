"""The model that training starts from: new, or an earlier run's with room for new words and categories."""

import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from data.errors import InputError
from data.store.identity import Identity
from data.text.word_vectors import read_vectors
from models.configs import Sizes
from models.registry import CAPTIONERS
from models.tokenizer import Tokenizer
from pipeline.captioning.card import TAKEN_NAMES, ModelCard, model_folder
from pipeline.captioning.saved_model import SavedModel, build_network, tokenizer_class
from pipeline.corpus import Corpus
from pipeline.plugins import plugin_of
from pipeline.settings.records import Settings
from pipeline.training.batches import Caption
from pipeline.weights.pretrained import obtain_pretrained
from pipeline.weights.word_vectors import vector_file

MUCH_UNKNOWN = 0.15


@dataclass(frozen=True)
class Beginning:
    model: SavedModel
    """On the CPU."""
    captions: list[list[Caption]]
    """Each training video's, in the model's ids."""
    notes: list[str]


def initialise(settings: Settings, corpus: Corpus, cache: Path) -> Beginning:
    start_from, pretrained = settings.train.start_from, obtain_pretrained(settings, cache)
    earlier = (
        SavedModel.load(model_folder(Path(start_from)), settings, cache, torch.device("cpu")) if start_from else None
    )
    if earlier and earlier.card.model != settings.model:
        raise _unlike(start_from, "model")
    texts = [caption for clip in corpus.clips["train"] for caption in clip.captions]
    tokenizer = tokenizer_class(settings.model).learn(
        texts, settings.words.min_count, earlier.tokenizer if earlier else None, pretrained
    )
    captions = training_captions(corpus, tokenizer)
    ids = [word for video in captions for caption in video for word in caption]
    notes = _unknown_words(ids, tokenizer, settings.words.min_count)
    labels = sorted({clip.category for clip in corpus.clips["train"] if clip.category and settings.inputs.category})
    labels = list(dict.fromkeys([*(earlier.card.categories if earlier else []), *labels]))
    if settings.inputs.category and not labels:
        notes.append("inputs.category is set, but no training video has a category, so the model takes none.")
    label_vectors = _label_vectors(labels, settings.words.category_vectors, cache)

    sizes = Sizes(
        streams=tuple(manifest.width for manifest in corpus.manifests),
        steps=settings.steps,
        words=len(tokenizer),
        categories=len(labels),
    )
    card = _card(
        settings,
        corpus,
        sizes if label_vectors is None else replace(sizes, category_width=label_vectors.shape[1]),
        labels,
    )
    card = replace(card, tokenizer_files=_files_of(tokenizer, settings.model))
    network = build_network(card, tokenizer, pretrained)
    model = SavedModel(card, network, tokenizer)
    with torch.no_grad():
        counts = torch.bincount(torch.tensor(ids + [tokenizer.special.end] * len(texts)), minlength=len(tokenizer)) + 1
        network.start_from_frequencies((counts / counts.sum()).log())
        if settings.words.vectors:
            notes.append(_start_embeddings(model, settings, cache))
        if label_vectors is not None and network.inputs.categories is not None:
            network.inputs.categories.weight.copy_(label_vectors)
        if earlier:
            _take_over(model, earlier, start_from)
            notes.append(f"Fine-tuned from an earlier run, with {len(tokenizer) - len(earlier.tokenizer)} new words.")
    return Beginning(model, captions, notes)


def training_captions(corpus: Corpus, tokenizer: Tokenizer) -> list[list[Caption]]:
    return [[tokenizer.encode(caption) for caption in clip.captions] for clip in corpus.clips["train"]]


def _card(settings: Settings, corpus: Corpus, sizes: Sizes, categories: list[str]) -> ModelCard:
    plugins = {name: plugin for name in (settings.model, *settings.extractors) if (plugin := plugin_of(name))}
    return ModelCard(
        model=settings.model,
        config=settings.model_config,
        inputs=settings.inputs,
        sizes=sizes,
        streams=corpus.identities,
        categories=categories,
        model_version=CAPTIONERS[settings.model].version,
        plugins={name: {"file": plugin.path.name, "digest": plugin.digest} for name, plugin in plugins.items()},
    )


def _files_of(tokenizer: Tokenizer, model: str) -> list[str]:
    """Found by saving it, so that a tokenizer that cannot be kept with the model is refused before training."""
    with TemporaryDirectory() as folder:
        tokenizer.save(Path(folder))
        written = sorted(Path(folder).iterdir())
        for path in written:
            if path.is_dir() or path.name.startswith(".") or path.name in TAKEN_NAMES:
                raise InputError(
                    f"The tokenizer of {model} saves {path.name}. It may write only files, with no dot at the start of "
                    f"their names, and none of {', '.join(TAKEN_NAMES)}."
                )
    return [path.name for path in written]


def _unknown_words(ids: list[int], tokenizer: Tokenizer, min_count: int) -> list[str]:
    if (share := sum(map(ids.count, tokenizer.special.unwritten)) / max(1, len(ids))) < MUCH_UNKNOWN:
        return []
    return [
        f"{share:.0%} of the training captions' words come fewer than {min_count} times, so the model can never "
        "write them. Add --set words.min_count=1."
    ]


def _start_embeddings(model: SavedModel, settings: Settings, cache: Path) -> str:
    """Vectors are scaled to the size of the random ones that the missing words keep."""
    if (embedding := model.network.word_embedding()) is None:
        raise InputError(f"{settings.model} takes no word vectors. Add --set words.vectors= to do without.")
    path, special = vector_file(settings.words.vectors, cache), model.tokenizer.special
    marks = {special.start, special.end, special.pad, *special.unwritten}
    ids = [word for word in range(len(model.tokenizer)) if word not in marks]
    words = dict(zip(model.tokenizer.labels(ids), ids, strict=True))
    found = read_vectors(path, list(words))
    if not found:
        raise InputError(f"{path}: holds none of the vocabulary's words, such as {next(iter(words))!r}.")
    vectors = torch.from_numpy(np.stack(list(found.values())))
    if (width := vectors.shape[1]) != embedding.embedding_dim:
        advice = f"Give vectors of {embedding.embedding_dim}"
        if hasattr(settings.model_config, "word_width"):
            advice = f"Add --set {settings.model}.word_width={width}"
        raise InputError(f"{path}: its vectors have {width} numbers. {advice}.")
    embedding.weight[[words[word] for word in found]] = vectors / vectors.square().mean().sqrt()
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
        return {"streams": card.sizes.streams, **config, "category": card.sizes.category_width}

    ours, theirs = shape(model.card), shape(earlier.card)
    if differing := [key for key in ours if ours[key] != theirs.get(key)]:
        raise _unlike(run, differing[0])
    if not all(map(Identity.can_replace, model.card.streams, earlier.card.streams)):
        raise _unlike(run, "streams")
    weights = model.network.state_dict()
    for name, value in earlier.network.saved_weights().items():
        weights[name][tuple(map(slice, value.shape))] = value  # new words and categories follow the old ones


def _unlike(run: str, difference: str) -> InputError:
    return InputError(
        f"{run}: its model differs from this run's in {difference}. To fine-tune it, start from its settings: "
        f"reelcap run {run}/config.toml --from {run} ..."
    )
