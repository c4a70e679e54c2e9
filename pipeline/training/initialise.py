"""The model that training starts from: new, or an earlier run's with room for new words and categories."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from reelcap.data.errors import InputError
from reelcap.data.text.scripts import is_unspaced
from reelcap.data.text.word_vectors import read_vectors
from reelcap.models.configs import Sizes
from reelcap.models.registry import CAPTIONERS
from reelcap.models.tokenizer import Tokenizer
from reelcap.pipeline.devices.choice import choose_device
from reelcap.pipeline.devices.resources import free_bytes
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.model_folder.card import ModelCard, model_folder
from reelcap.pipeline.model_folder.fine_tuning import kept_streams, require_like_start, unlike
from reelcap.pipeline.model_folder.saved_model import SavedModel, build_network, files_of, tokenizer_class
from reelcap.pipeline.model_folder.settings import require_same_features
from reelcap.pipeline.model_folder.trained_videos import UNKNOWN, TrainedVideos
from reelcap.pipeline.model_folder.word_tokenizer import WordTokenizer
from reelcap.pipeline.settings.plugins import plugin_of
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.training.batches import Caption
from reelcap.pipeline.training.cut_captions import cut_captions_note
from reelcap.pipeline.training.inherit import inherit_weights
from reelcap.pipeline.weights.errors import as_input_errors
from reelcap.pipeline.weights.pretrained import obtain_pretrained
from reelcap.pipeline.weights.revisions import model_revisions
from reelcap.pipeline.weights.word_vectors import vector_file


@dataclass(frozen=True)
class Beginning:
    """What the first phase starts from."""

    model: SavedModel
    """On the CPU."""
    captions: list[list[Caption]]
    """Each training video's, in the model's ids."""
    notes: list[str]
    unknown_share: float
    """The share of the captions' words that are too rare to be in the vocabulary."""


def initialise(settings: Settings, corpus: Corpus, cache: Path) -> Beginning:
    """Learn the tokenizer, build the network and give it its first weights, which may be an earlier run's."""
    pretrained = obtain_pretrained(settings, cache)
    earlier = None
    if settings.train.start_from:
        earlier = SavedModel.load(model_folder(Path(settings.train.start_from)), settings, cache, torch.device("cpu"))
    require_like_start(settings)

    tokenizer, notes = _learn_tokenizer(settings, corpus, earlier, pretrained)
    captions = training_captions(corpus, tokenizer)
    lengths = [tokenizer.special.count_words(caption) for video in captions for caption in video]
    categories = _categories(settings, corpus, earlier)
    if settings.inputs.category and not categories:
        notes.append("inputs.category is set, but no training video has a category, so the model takes none.")
    category_vectors = _category_vectors(categories, settings.words.category_vectors, cache)
    longest_caption = max([*lengths, earlier.card.longest_caption if earlier else 0])
    card = _card(settings, corpus, tokenizer, categories, category_vectors, longest_caption, cache)
    if cut := sum(length > card.max_words(settings) for length in lengths):
        notes.append(cut_captions_note(cut, len(lengths), card.max_words(settings)))

    _require_room(card, tokenizer, settings)
    network = build_network(card, tokenizer, pretrained)
    if not any(weight.requires_grad for weight in network.parameters()):
        raise InputError(f"With these settings {settings.model} has nothing to train. `reelcap evaluate` scores it so.")
    trained_before = (earlier.trained_on or UNKNOWN) if earlier else None
    model = SavedModel(card, network, tokenizer, None, TrainedVideos.of(corpus, cache, trained_before))
    ids = [word for video in captions for caption in video for word in caption]
    with torch.no_grad():
        network.start_from_frequencies(_log_frequencies(ids, len(lengths), tokenizer))
        if settings.words.vectors:
            notes.append(_start_embeddings(model, settings, cache))
        if category_vectors is not None and network.inputs.categories is not None:
            network.inputs.categories.weight.copy_(category_vectors)
        if earlier:
            notes += _inherit(earlier, model, settings)
    unknown_words = sum(map(ids.count, tokenizer.special.unwritten))
    return Beginning(model, captions, notes, unknown_words / max(1, sum(lengths)))


def training_captions(corpus: Corpus, tokenizer: Tokenizer) -> list[list[Caption]]:
    """Each training clip's captions, as ids."""
    return [[tokenizer.encode(caption) for caption in clip.captions] for clip in corpus.clips["train"]]


def _learn_tokenizer(
    settings: Settings, corpus: Corpus, earlier: SavedModel | None, pretrained: Path | None
) -> tuple[Tokenizer, list[str]]:
    """The tokenizer for the training captions, and notes on it. A model that is fine-tuned extends its own."""
    texts = [caption for clip in corpus.clips["train"] for caption in clip.captions]
    asked_for = tokenizer_class(settings.model, as_written=settings.words.tokenizer == "written")
    kind = type(earlier.tokenizer) if earlier else asked_for
    with as_input_errors():
        tokenizer = kind.learn(texts, settings.words.min_count, earlier.tokenizer if earlier else None, pretrained)
    notes = []
    if isinstance(tokenizer, WordTokenizer) and sum(map(is_unspaced, texts)) >= len(texts) / 2:
        notes.append("The papers' tokenizer splits this script only at spaces. Add --set words.tokenizer=written.")
    if earlier and not CAPTIONERS[settings.model].tokenizer and type(tokenizer) is not asked_for:
        notes.append("words.tokenizer has no effect here: a model that is fine-tuned keeps its own.")
    return tokenizer, notes


def _categories(settings: Settings, corpus: Corpus, earlier: SavedModel | None) -> list[str]:
    """The categories that the model knows: an earlier model's, and then the training clips' new ones."""
    categories = list(earlier.card.categories) if earlier else []
    if settings.inputs.category:
        in_training = {clip.category for clip in corpus.clips["train"] if clip.category}
        categories += sorted(in_training - set(categories))
    return categories


def _card(
    settings: Settings,
    corpus: Corpus,
    tokenizer: Tokenizer,
    categories: list[str],
    category_vectors: torch.Tensor | None,
    longest_caption: int,
    cache: Path,
) -> ModelCard:
    """The new model's card, which lacks only the digests that saving adds."""
    sizes = Sizes(
        streams=tuple(manifest.width for manifest in corpus.manifests),
        steps=settings.steps,
        words=len(tokenizer),
        categories=len(categories),
    )
    if category_vectors is not None:
        sizes = replace(sizes, category_width=category_vectors.shape[1])
    plugins = {}
    for name in (settings.model, *settings.extractors):
        if plugin := plugin_of(name):
            plugins[name] = {"file": plugin.path.name, "digest": plugin.digest}
    return ModelCard(
        model=settings.model,
        config=settings.model_config,
        inputs=settings.inputs,
        sizes=sizes,
        streams=corpus.identities,
        categories=categories,
        model_version=CAPTIONERS[settings.model].version,
        tokenizer_files=files_of(tokenizer, settings.model),
        plugins=plugins,
        longest_caption=longest_caption,
        revisions=model_revisions(settings, corpus.identities, cache),
    )


def _require_room(card: ModelCard, tokenizer: Tokenizer, settings: Settings) -> None:
    """Refuse a model that is too large to train here, which would otherwise have the process killed.

    Pretrained models and plug-ins are not checked, since their code may not build on the meta device.
    """
    if CAPTIONERS[card.model].pretrained or plugin_of(card.model):
        return
    with torch.random.fork_rng(devices=[]), torch.device("meta"):
        count = sum(weight.numel() for weight in build_network(card, tokenizer, None).parameters())
    device = choose_device(settings.machine.device)
    needed = 16 * count  # fp32 weights, their gradients, and Adam's two means
    free = free_bytes(device)
    if needed > free:
        raise InputError(
            f"This {card.model} has {count:,} weights, and training it takes {needed / 1e9:.1f} GB where "
            f"{free / 1e9:.1f} GB are free. Lower its sizes, in the settings' table {card.model}."
        )


def _log_frequencies(ids: list[int], captions: int, tokenizer: Tokenizer) -> torch.Tensor:
    """The logarithm of each id's share among `ids` and the end marks of so many captions. Each counts once more."""
    ends = [tokenizer.special.end] * captions
    counts = torch.bincount(torch.tensor(ids + ends), minlength=len(tokenizer)) + 1
    return (counts / counts.sum()).log()


def _start_embeddings(model: SavedModel, settings: Settings, cache: Path) -> str:
    """Fill the word embedding from `words.vectors`, and return a note on how many words it has.

    The vectors are scaled to the size of the random ones that the missing words keep.
    """
    embedding = model.network.word_embedding()
    if embedding is None:
        raise InputError(f"{settings.model} takes no word vectors. Add --set words.vectors= to do without.")
    path = vector_file(settings.words.vectors, cache)
    ids = _ids_by_word(model.tokenizer)
    by_word = read_vectors(path, list(ids))
    if not by_word:
        raise InputError(f"{path}: holds none of the vocabulary's words, such as {next(iter(ids))!r}.")
    vectors = torch.from_numpy(np.stack(list(by_word.values())))
    width = vectors.shape[1]
    if width != embedding.embedding_dim:
        advice = f"Give vectors of {embedding.embedding_dim}"
        if hasattr(settings.model_config, "word_width"):
            advice = f"Add --set {settings.model}.word_width={width}"
        raise InputError(f"{path}: its vectors have {width} numbers. {advice}.")
    embedding.weight[[ids[word] for word in by_word]] = vectors / vectors.square().mean().sqrt()
    return f"{path.name} has vectors for {len(by_word):,} of {len(ids):,} words ({len(by_word) / len(ids):.0%})."


def _ids_by_word(tokenizer: Tokenizer) -> dict[str, int]:
    """The first id of each word of the vocabulary, in lower case. Marks and special ids are left out."""
    special = tokenizer.special
    not_words = {special.start, special.end, special.pad, *special.unwritten, *special.marks, *special.closers}
    word_ids = [word_id for word_id in range(len(tokenizer)) if word_id not in not_words]
    ids: dict[str, int] = {}
    for word, word_id in zip(tokenizer.labels(word_ids), word_ids, strict=True):
        ids.setdefault(word.lower(), word_id)
    return ids


def _category_vectors(categories: list[str], source: str, cache: Path) -> torch.Tensor | None:
    """A vector for each category from the word vectors `source`: for "food/drink", the mean of both words'.

    It is None if there are no categories, or no source.
    """
    if not (categories and source):
        return None
    path = vector_file(source, cache)
    words_of = {category: re.findall(r"\w+", category.lower()) for category in categories}
    by_word = read_vectors(path, [word for words in words_of.values() for word in words])
    means = []
    for category, words in words_of.items():
        vectors = [by_word[word] for word in words if word in by_word]
        if not vectors:
            raise InputError(
                f"{path}: no vector for the category {category!r}. Set words.category_vectors= to learn them."
            )
        means.append(np.mean(vectors, axis=0))
    return torch.from_numpy(np.stack(means))


def _inherit(earlier: SavedModel, model: SavedModel, settings: Settings) -> list[str]:
    """Give the model the weights of the earlier one, if their inputs agree. Returns what should be said of it."""
    run = settings.train.start_from
    before = earlier.card
    kept = kept_streams(before, settings)
    require_same_features(model_folder(Path(run)), model.card.streams)
    for place, width in zip(kept, model.card.sizes.streams, strict=True):
        if width != before.sizes.streams[place]:
            widths = f"{before.sizes.streams[place]} there, {width} here"
            raise unlike(run, f"the width of {before.streams[place].name} ({widths})")
    if before.categories and model.card.sizes.category_width != before.sizes.category_width:
        raise unlike(run, "the width of words.category_vectors")
    inherit_weights(model.network, earlier.network, kept)
    notes = [f"Fine-tuned from an earlier run, with {len(model.tokenizer) - len(earlier.tokenizer)} new words."]
    dropped = [stream.name for place, stream in enumerate(before.streams) if place not in kept]
    if dropped:
        notes.append(f"The earlier model also read {', '.join(dropped)}, which this one does without.")
    return notes
