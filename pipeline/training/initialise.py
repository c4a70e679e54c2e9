"""The model that training starts from: new, or an earlier run's with room for new words and categories."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from reelcap.data.errors import InputError
from reelcap.data.store.identity import Identity
from reelcap.data.text.scripts import is_unspaced
from reelcap.data.text.word_vectors import read_vectors
from reelcap.models.configs import Sizes
from reelcap.models.registry import CAPTIONERS
from reelcap.models.tokenizer import Tokenizer
from reelcap.pipeline.devices.choice import choose_device
from reelcap.pipeline.devices.resources import free_bytes
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.model_folder.card import ModelCard, model_folder
from reelcap.pipeline.model_folder.saved_model import SavedModel, build_network, files_of, tokenizer_class
from reelcap.pipeline.model_folder.settings import require_like_start, unlike
from reelcap.pipeline.model_folder.trained_videos import UNKNOWN, TrainedVideos
from reelcap.pipeline.model_folder.word_tokenizer import WordTokenizer
from reelcap.pipeline.settings.plugins import plugin_of
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.training.batches import Caption
from reelcap.pipeline.training.cut_captions import cut_captions_note
from reelcap.pipeline.weights.errors import as_input_errors
from reelcap.pipeline.weights.pretrained import obtain_pretrained
from reelcap.pipeline.weights.revisions import model_revisions
from reelcap.pipeline.weights.word_vectors import vector_file


@dataclass(frozen=True)
class Beginning:
    model: SavedModel
    """On the CPU."""
    captions: list[list[Caption]]
    """Each training video's, in the model's ids."""
    notes: list[str]
    unknown_share: float
    """Of the captions' words, those too rare to be in the vocabulary."""


def initialise(settings: Settings, corpus: Corpus, cache: Path) -> Beginning:
    start_from, pretrained = settings.train.start_from, obtain_pretrained(settings, cache)
    earlier = (
        SavedModel.load(model_folder(Path(start_from)), settings, cache, torch.device("cpu")) if start_from else None
    )
    require_like_start(settings)
    texts = [caption for clip in corpus.clips["train"] for caption in clip.captions]
    asked_for = tokenizer_class(settings.model, as_written=settings.words.tokenizer == "written")
    with as_input_errors():
        tokenizer = (type(earlier.tokenizer) if earlier else asked_for).learn(
            texts, settings.words.min_count, earlier.tokenizer if earlier else None, pretrained
        )
    captions = training_captions(corpus, tokenizer)
    ids = [word for video in captions for caption in video for word in caption]
    lengths = [tokenizer.special.count_words(caption) for video in captions for caption in video]
    notes = _unspaced(texts, tokenizer)
    if earlier and not CAPTIONERS[settings.model].tokenizer and type(tokenizer) is not asked_for:
        notes.append("words.tokenizer has no effect here: a model that is fine-tuned keeps its own.")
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
    longest = max([*lengths, earlier.card.longest_caption if earlier else 0])
    card = replace(card, tokenizer_files=files_of(tokenizer, settings.model), longest_caption=longest)
    card = replace(card, revisions=model_revisions(settings, corpus.identities, cache))
    if cut := sum(length > card.max_words(settings) for length in lengths):
        notes.append(cut_captions_note(cut, len(lengths), card.max_words(settings)))
    _require_room(card, tokenizer, settings)
    network = build_network(card, tokenizer, pretrained)
    if not any(weight.requires_grad for weight in network.parameters()):
        raise InputError(f"With these settings {settings.model} has nothing to train. `reelcap evaluate` scores it so.")
    model = SavedModel(
        card,
        network,
        tokenizer,
        None,
        TrainedVideos.of(corpus, cache, (earlier.trained_on or UNKNOWN) if earlier else None),
    )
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
    return Beginning(model, captions, notes, sum(map(ids.count, tokenizer.special.unwritten)) / max(1, sum(lengths)))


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


def _require_room(card: ModelCard, tokenizer: Tokenizer, settings: Settings) -> None:
    """A model that is too large would otherwise have the process killed. Others' code may not build without memory."""
    if CAPTIONERS[card.model].pretrained or plugin_of(card.model):
        return
    with torch.random.fork_rng(devices=[]), torch.device("meta"):
        count = sum(weight.numel() for weight in build_network(card, tokenizer, None).parameters())
    device = choose_device(settings.machine.device)
    needed, free = 16 * count, free_bytes(device)  # fp32 weights, their gradients, and Adam's two means
    if needed > free:
        raise InputError(
            f"This {card.model} has {count:,} weights, and training it takes {needed / 1e9:.1f} GB where "
            f"{free / 1e9:.1f} GB are free. Lower its sizes, in the settings' table {card.model}."
        )


def _unspaced(texts: list[str], tokenizer: Tokenizer) -> list[str]:
    if not isinstance(tokenizer, WordTokenizer) or 2 * sum(map(is_unspaced, texts)) < len(texts):
        return []
    return ["The papers' tokenizer splits this script only at spaces. Add --set words.tokenizer=written."]


def _start_embeddings(model: SavedModel, settings: Settings, cache: Path) -> str:
    """Vectors are scaled to the size of the random ones that the missing words keep."""
    if (embedding := model.network.word_embedding()) is None:
        raise InputError(f"{settings.model} takes no word vectors. Add --set words.vectors= to do without.")
    path, special = vector_file(settings.words.vectors, cache), model.tokenizer.special
    marks = {special.start, special.end, special.pad, *special.unwritten, *special.marks, *special.closers}
    ids = [word for word in range(len(model.tokenizer)) if word not in marks]
    words: dict[str, int] = {}
    for label, word in zip(model.tokenizer.labels(ids), ids, strict=True):
        words.setdefault(label.lower(), word)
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
        return {"streams": card.sizes.streams, "category": card.sizes.category_width}

    ours, theirs = shape(model.card), shape(earlier.card)
    if differing := [key for key in ours if ours[key] != theirs.get(key)]:
        raise unlike(run, differing[0])
    if not all(map(Identity.can_replace, model.card.streams, earlier.card.streams)):
        raise unlike(run, "streams")
    weights = model.network.state_dict()
    for name, value in earlier.network.saved_weights().items():
        weights[name][tuple(map(slice, value.shape))] = value  # new words and categories follow the old ones
