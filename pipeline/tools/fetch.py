"""Everything that a preset or a finished run would download, fetched ahead of time."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from reelcap.data.errors import InputError
from reelcap.data.store.identity import stored_identities
from reelcap.extractors.registry import spec
from reelcap.pipeline.captioning.backends.settings import Choice, model_and_settings
from reelcap.pipeline.features.identity import Stream, checkpoint_of, streams_of
from reelcap.pipeline.model_folder.card import ModelCard, model_folders
from reelcap.pipeline.model_folder.settings import PRETRAINED, run_settings, with_start_revisions
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.settings.loading import PRESETS, Recipe, load_recipe, names_in, split_override
from reelcap.pipeline.settings.untrained import VLM
from reelcap.pipeline.weights.locate import obtain_weights
from reelcap.pipeline.weights.pretrained import checked_pretrained
from reelcap.pipeline.weights.vlm import obtain_vlm
from reelcap.pipeline.weights.word_vectors import vector_file

Need = tuple[str, Callable[[], Path | None]]


@dataclass(frozen=True)
class Fetched:
    files: list[tuple[str, Path]]
    failures: list[str]


def fetch_all(target: str, overrides: Sequence[str], cache: Path, model: str | None = None) -> Fetched:
    """One failure does not stop the rest, so a single try lists all that must be brought by hand."""
    is_run = target not in names_in(PRESETS) and Path(target).is_dir()
    if model:
        needs = _of_untrained(Choice(target, model, overrides=overrides), cache)
    else:
        needs = _of_run(Path(target), overrides, cache) if is_run else _of_preset(target, overrides, cache)
    files, failures = [], []
    for name, obtain in needs:
        try:
            if path := obtain():
                files.append((name, path))
        except InputError as error:
            failures.append(str(error))
    return Fetched(files, failures)


def weighted_extractors(recipe: Recipe, cache: Path) -> list[tuple[Stream, ExtractSettings]]:
    """Each checkpoint that the recipe's extraction reads, once."""
    imported = {identity.name for identity in stored_identities(cache) if identity.imported}
    distinct = {
        (stream.name, *settings.extract.weights.items()): (stream, settings.extract)
        for settings in recipe.values()
        for stream in streams_of(settings)
        if spec(stream.name).files and stream.name not in imported
    }
    return list(distinct.values())


def word_vectors(recipe: Recipe) -> list[str]:
    named = (name for model in recipe.values() for name in (model.words.vectors, model.words.category_vectors))
    return list(dict.fromkeys(filter(None, named)))


def _of_untrained(choice: Choice, cache: Path) -> Iterator[Need]:
    if (settings := model_and_settings(choice)[1]).model == VLM:
        yield (name := settings.table(VLM).checkpoint), partial(obtain_vlm, name, cache)


def _of_preset(preset: str, overrides: Sequence[str], cache: Path) -> Iterator[Need]:
    """`pretrained` is also the name of the captioner that needs no run."""
    yield from _of_recipe(load_recipe(preset, overrides), cache)
    if preset == PRETRAINED:
        named = [one for one in overrides if re.search(r"\.checkpoint$|^extract\.weights\.", split_override(one)[0])]
        yield from _of_untrained(Choice(overrides=named), cache)


def _of_recipe(recipe: Recipe, cache: Path) -> Iterator[Need]:
    with suppress(InputError):  # the run to be fine-tuned may be on another machine
        recipe = with_start_revisions(recipe)
    for stream, settings in weighted_extractors(recipe, cache):
        yield stream.name, partial(_loadable_weights, stream, settings, cache)
    yield from ((model.model, partial(checked_pretrained, model, cache)) for model in recipe.values())
    for name in word_vectors(recipe):
        yield name, partial(vector_file, name, cache)


def _of_run(run: Path, overrides: Sequence[str], cache: Path) -> Iterator[Need]:
    """What captioning needs. The saved model already holds its word vectors."""
    streams = {}
    for folder in model_folders(run).values():
        settings = run_settings(folder, overrides)
        yield settings.model, partial(checked_pretrained, settings, cache)
        for identity in ModelCard.load(folder).streams:
            if not identity.imported:
                streams[identity.name, identity.weights] = partial(checkpoint_of, identity, settings.extract, cache)
    yield from ((name, obtain) for (name, _), obtain in streams.items())


def _loadable_weights(stream: Stream, settings: ExtractSettings, cache: Path) -> Path:
    """A file that does not fit is better found now than on a machine with no way to replace it."""
    from reelcap.pipeline.features.build import build_extractor

    checkpoint = obtain_weights(stream.name, settings, cache)
    build_extractor(stream.name, checkpoint, stream.settings)
    return checkpoint
