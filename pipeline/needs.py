"""The weights that each command needs. The commands get them from here, and so do `fetch`, `doctor` and dry runs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from reelcap.data.errors import InputError
from reelcap.extractors.registry import spec
from reelcap.pipeline.features.identity import (
    Stream,
    checkpoint_of,
    identity_without_weights,
    imported_steps,
    streams_of,
)
from reelcap.pipeline.model_folder.card import ModelCard
from reelcap.pipeline.settings.backends import BACKENDS
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.settings.loading import ONLY, Recipe
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.weights.errors import DownloadError
from reelcap.pipeline.weights.locate import extractor_weights, weights_name
from reelcap.pipeline.weights.pretrained import checked_pretrained, pretrained_weights
from reelcap.pipeline.weights.record import Weights
from reelcap.pipeline.weights.revisions import with_revisions_of
from reelcap.pipeline.weights.siglip import SIGLIP, siglip_tokenizer
from reelcap.pipeline.weights.unavailable import FailedDownload, Invocation, unavailable_message
from reelcap.pipeline.weights.whisper import obtain_whisper, whisper_weights
from reelcap.pipeline.weights.word_vectors import vector_weights

Purpose = Literal["extract", "evaluate", "train"]
"""How far a command goes with a recipe."""
SEARCH_STREAM = Stream(SIGLIP, 6)
"""What search and `--match` see of a clip. The `best` preset has it, so a library that was trained on is extracted."""


@dataclass(frozen=True, eq=False)
class Need:
    """Weights that a command needs."""

    subject: str
    """The extractor, captioner or model under whose name `fetch` and `doctor` list them."""
    weights: Weights
    obtain: Callable[[], Path | None]
    """Downloads them if this machine lacks them, and checks that they serve this command."""
    model: str = ONLY
    """The name, in its recipe or sweep, of the model that needs them."""
    stream: Stream | None = None
    """The stream that they make, if they are needed only for features that the store lacks."""
    is_network: bool = True
    """False for word vectors, which change nothing of how long the work takes."""


def needs_of_recipe(recipe: Recipe, cache: Path, purpose: Purpose = "train") -> list[Need]:
    """What a run or a sweep needs: each model's pretrained files, extractors and word vectors."""
    needs = []
    listed_streams = set()
    for model, settings in recipe.items():
        if purpose != "extract":
            needs += _pretrained_needs(settings, cache, model)
        for stream in streams_of(settings):
            if stream not in listed_streams and spec(stream.name).files and not imported_steps(stream.name, cache):
                listed_streams.add(stream)
                weights = extractor_weights(stream.name, settings.extract, cache)
                needs.append(Need(stream.name, weights, partial(_loadable_checkpoint, weights, stream), model, stream))
        if purpose == "train":
            needs += _vector_needs(settings, cache, model)
    return needs


def needs_of_captioning(folder: Path | None, settings: Settings, cache: Path) -> list[Need]:
    """What captioning needs: a back end's files, or the very weights that the model in `folder` was trained with.

    A trained model already holds its word vectors.
    """
    needs = _pretrained_needs(settings, cache)
    trained_on = ModelCard.load(folder).streams if folder else []
    for features in trained_on:
        if spec(features.name).files and not features.imported:
            weights = extractor_weights(features.name, with_revisions_of([features], settings.extract, cache), cache)
            needs.append(Need(features.name, weights, partial(checkpoint_of, features, settings.extract, cache)))
    return needs


def needs_of_speech(settings: Settings, cache: Path) -> list[Need]:
    """What `--speech` needs: Whisper. The detector of speech comes inside its library."""
    name = settings.speech.checkpoint
    return [Need(name, whisper_weights(name, cache), partial(obtain_whisper, name, cache))]


def needs_of_search(settings: ExtractSettings, cache: Path) -> list[Need]:
    """What search and `--match` need: SigLIP and its tokenizer, at the revision that made any stored features."""
    if stored := identity_without_weights(SEARCH_STREAM, settings, cache):
        settings = with_revisions_of([stored], settings, cache)
    both = (extractor_weights(SIGLIP, settings, cache), siglip_tokenizer(settings, cache))
    return [Need(weights.name, weights, weights.obtain) for weights in both]


def distinct_needs(needs: Iterable[Need]) -> list[Need]:
    """The first of each group of needs that are for the same files, such as those of models that share an extractor."""
    distinct: dict[tuple[str, str, Path], Need] = {}
    for need in needs:
        distinct.setdefault((need.subject, need.weights.name, need.weights.location), need)
    return list(distinct.values())


def obtain_all(needs: Iterable[Need], models: Recipe, invocation: Invocation, cache: Path) -> None:
    """Get what `models` need, and raise one error for all the downloads that fail. Any other fault stops it at once."""
    failures: list[FailedDownload] = []
    for need in needs:
        name = need.weights.name
        earlier = next((one for one in failures if weights_name(one.weights.name) == weights_name(name)), None)
        if not earlier:
            try:
                need.obtain()
            except DownloadError as error:
                failures.append(FailedDownload(need.weights, need.model, error))
        elif earlier.weights.name == name and earlier.weights.setting != need.weights.setting:
            failures.append(FailedDownload(need.weights, earlier.model, earlier.error))  # so that both are named
    if failures:
        raise InputError(unavailable_message(failures, models, invocation, cache))


def obtain_for_trained_model(folder: Path, settings: Settings, cache: Path) -> None:
    """Download whatever this machine lacks to caption with the model in `folder`."""
    missing = [need for need in needs_of_captioning(folder, settings, cache) if not need.weights.find()]
    obtain_all(missing, {ONLY: settings}, Invocation(str(folder)), cache)


def obtain_for_search(settings: ExtractSettings, cache: Path) -> None:
    """Download whatever this machine lacks for search and `--match`."""
    for need in needs_of_search(settings, cache):
        need.obtain()


def _pretrained_needs(settings: Settings, cache: Path, model: str = ONLY) -> list[Need]:
    """The need for the files on which the captioner or back end builds, if it has any."""
    weights = pretrained_weights(settings, cache)
    if not weights:
        return []
    subject = weights.name if settings.model in BACKENDS else settings.model
    return [Need(subject, weights, partial(checked_pretrained, settings, cache), model)]


def _vector_needs(settings: Settings, cache: Path, model: str) -> list[Need]:
    """The needs for the vectors of words and of categories, where the settings name any."""
    names = {"words.vectors": settings.words.vectors, "words.category_vectors": settings.words.category_vectors}
    vectors = [vector_weights(name, cache, setting) for setting, name in names.items() if name]
    return [Need(weights.name, weights, weights.obtain, model, is_network=False) for weights in vectors]


def _loadable_checkpoint(weights: Weights, stream: Stream) -> Path:
    """An extractor's checkpoint, after loading it once. A bad file is best found while it can still be replaced."""
    from reelcap.pipeline.features.build import build_extractor

    checkpoint = weights.obtain()
    build_extractor(stream.name, checkpoint, stream.settings)
    return checkpoint
