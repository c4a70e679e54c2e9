"""A pretrained captioner as it was published, in the form that a trained one has."""

from dataclasses import replace
from pathlib import Path

import torch

from data.atomic import write_json
from data.store.identity import Identity
from models.configs import Sizes
from models.registry import CAPTIONERS
from pipeline.cache.folders import HISTORY
from pipeline.devices.resources import if_out_of_memory
from pipeline.features.build import build_extractor
from pipeline.features.identity import checkpoint_of, identify, streams_of
from pipeline.features.networks import load_network
from pipeline.log import log
from pipeline.model_folder.card import ModelCard
from pipeline.model_folder.saved_model import SavedModel, build_network, files_of, tokenizer_class
from pipeline.settings.records import Settings
from pipeline.weights.locate import as_input_errors
from pipeline.weights.pretrained import obtain_pretrained, pretrained_of
from pipeline.weights.revisions import model_revisions


def untrained_model(settings: Settings, stream: Identity, width: int, cache: Path) -> SavedModel:
    """On the CPU. `stream` is its own extractor's."""
    pretrained = obtain_pretrained(settings, cache)
    with as_input_errors():
        tokenizer = tokenizer_class(settings.model, as_written=True).learn([], 1, None, pretrained)
    card = ModelCard(
        model=settings.model,
        config=settings.model_config,
        inputs=settings.inputs,
        sizes=Sizes(streams=(width,), steps=settings.steps, words=len(tokenizer)),
        streams=[stream],
        categories=[],
        model_version=CAPTIONERS[settings.model].version,
        revisions=model_revisions(settings, [stream], cache),
    )
    with torch.random.fork_rng(devices=[]):
        return SavedModel(card, build_network(card, tokenizer, pretrained).eval(), tokenizer)


@if_out_of_memory("Loading the model", "change machine.device")
def load_untrained(settings: Settings, cache: Path, device: torch.device) -> SavedModel:
    log.info(untrained_note(settings))
    (stream,) = (identify(one, settings.extract, cache) for one in streams_of(settings))
    model = untrained_model(settings, stream, load_network(stream, settings.extract, cache).extractor.width, cache)
    model.network.to(device)
    return model


def save_untrained(settings: Settings, stream: Identity, cache: Path, folder: Path) -> None:
    """As training would leave it, for the stages that follow."""
    width = build_extractor(stream.name, checkpoint_of(stream, settings.extract, cache)).extractor.width
    model = untrained_model(settings, stream, width, cache)
    replace(model, card=replace(model.card, tokenizer_files=files_of(model.tokenizer, settings.model))).save(folder)
    write_json(folder / HISTORY, {"notes": [untrained_note(settings)], "epochs": []})


def untrained_note(settings: Settings) -> str:
    base = pretrained_of(settings)
    assert base
    return f"This is {base.repo} as it was published, with no training on your captions."
