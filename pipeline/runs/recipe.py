"""What the models of one run have in common: the streams, the extraction's settings, and the models to fine-tune."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from reelcap.data.errors import InputError
from reelcap.data.store.identity import Identity
from reelcap.pipeline.features.identity import Stream, streams_of
from reelcap.pipeline.model_folder.card import ModelCard, model_folder
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.settings.loading import Recipe


def all_streams(recipe: Recipe) -> list[Stream]:
    """The streams that any of the models reads, each once."""
    return list(dict.fromkeys(stream for settings in recipe.values() for stream in streams_of(settings)))


def shared_extraction(recipe: Recipe) -> ExtractSettings:
    """The settings of the one extraction for all the models, with the weights that any of them names."""
    weights: dict[str, str] = {}
    for settings in recipe.values():
        for name, path in settings.extract.weights.items():
            if weights.setdefault(name, path) != path:
                raise InputError(
                    f"Two sets of weights are named for {name}: {weights[name]} and {path}. Run them apart."
                )
    return replace(next(iter(recipe.values())).extract, weights=weights)


def start_models(recipe: Recipe) -> dict[str, Path]:
    """For each model that fine-tunes an earlier one, that one's folder."""
    runs = {name: settings.train.start_from for name, settings in recipe.items()}
    return {name: model_folder(Path(run)) for name, run in runs.items() if run}


def known_streams(models: Mapping[str, Path]) -> list[Identity]:
    """The features that the models in these folders were trained on."""
    return [stream for folder in models.values() for stream in ModelCard.load(folder).streams]
