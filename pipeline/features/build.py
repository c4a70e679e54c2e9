"""An extractor's plain fp32 network with its weights, and what it says of itself."""

import json
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from reelcap.data.errors import InputError
from reelcap.extractors.checkpoint import Checkpoint, read_checkpoint, tensors_digest
from reelcap.extractors.extractor import Extractor
from reelcap.extractors.hub.wrapped import load_into_plugin
from reelcap.extractors.pixels import Pixels
from reelcap.extractors.registry import fitted_spec, network_file
from reelcap.extractors.spec import ExtractorSpec
from reelcap.pipeline.features.preprocessing import DEFAULT_SIDE, describe_preprocessing
from reelcap.pipeline.weights.errors import as_input_errors


@dataclass(frozen=True)
class Built:
    """A network, and what it contributes to the identity of its features."""

    extractor: Extractor
    preprocessing: str
    seeded: bool
    """Whether its checkpoint holds seeded weights, and not trained ones."""


def build_extractor(name: str, path: Path | None, settings: str = "", short_side: int = 0) -> Built:
    """Build the named network with the checkpoint at `path`. The caller's random state is left alone.

    `settings` are those of the stream, as JSON. `short_side` is that at which some stored features were decoded;
    0 is what the network needs.
    """
    own_weights = ""
    with as_input_errors(), torch.random.fork_rng(devices=[]):
        extractor_spec = fitted_spec(name, path)
        checkpoint = read_checkpoint(path, extractor_spec.tensors) if path else None
        if extractor_spec.build:
            extractor, own_weights = _from_plugin(extractor_spec, checkpoint, settings)
        else:
            extractor = network_file(name).build(name, checkpoint)
            if json.loads(settings or "{}").get("whole_frame") and isinstance(extractor.preprocessing, Pixels):
                extractor.preprocessing = extractor.preprocessing.uncropped()
    short_side = short_side or _needed_side(extractor_spec, extractor.preprocessing)
    preprocessing = describe_preprocessing(extractor_spec, short_side, str(extractor.preprocessing), own_weights)
    seeded = checkpoint is not None and checkpoint.seeded
    return Built(extractor.eval().requires_grad_(False), preprocessing, seeded)


def _needed_side(extractor_spec: ExtractorSpec, preprocessing: Pixels | str) -> int:
    """The short side to decode at, so that no frame is shrunk and then enlarged. A spec's own choice stands."""
    if extractor_spec.short_side != DEFAULT_SIDE or not isinstance(preprocessing, Pixels):
        return extractor_spec.short_side
    resize = preprocessing.resize
    return max(DEFAULT_SIDE, max(resize) if isinstance(resize, tuple) else resize)


def _from_plugin(plugin: ExtractorSpec, checkpoint: Checkpoint | None, settings: str) -> tuple[Extractor, str]:
    """A plug-in's network, and the digest of any weights that it brings besides the checkpoint's.

    A network with such weights is built twice, to show that they are not random.
    """
    extractor = _build_plugin(plugin, checkpoint, settings)
    weights = _own_weights(extractor, has_checkpoint=checkpoint is not None)
    if not weights:
        return extractor, ""
    digest = tensors_digest(weights)
    built_again = _build_plugin(plugin, checkpoint, settings)
    if digest != tensors_digest(_own_weights(built_again, has_checkpoint=checkpoint is not None)):
        raise InputError(
            f"{plugin.name} has random weights, which differ each time that it is built. Load them in its `build`, "
            "or name its checkpoint in the spec's `files`."
        )
    return extractor, digest


def _build_plugin(plugin: ExtractorSpec, checkpoint: Checkpoint | None, settings: str) -> Extractor:
    """Call a plug-in's `build`, check that the network states its preprocessing, and load the checkpoint into it."""
    assert plugin.build
    extractor = plugin.build(plugin.settings(**json.loads(settings or "{}"))) if plugin.settings else plugin.build()
    if not isinstance(getattr(extractor, "preprocessing", None), str if plugin.kind == "sound" else Pixels):
        wanted = "a text that describes it" if plugin.kind == "sound" else "a reelcap.Pixels"
        raise InputError(f"{plugin.name} needs the attribute `preprocessing`: {wanted}.")
    if checkpoint:
        load_into_plugin(extractor, checkpoint, plugin.name)
    return extractor


def _own_weights(extractor: Extractor, has_checkpoint: bool) -> dict[str, torch.Tensor]:
    """The weights that no checkpoint has filled: parameters, buffers, and tensors and arrays in plain attributes."""
    weights = dict(chain(extractor.named_parameters(), extractor.named_buffers()))
    for path, module in extractor.named_modules():
        for name, attribute in vars(module).items():
            values = attribute if isinstance(attribute, list | tuple) else [attribute]
            for number, value in enumerate(values):
                if isinstance(value, torch.Tensor):
                    weights[f"{path}.{name}[{number}]"] = value
                elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":  # booleans, integers or floats
                    weights[f"{path}.{name}[{number}]"] = torch.tensor(value.copy())
    filled = extractor.state_dict().keys() if has_checkpoint else ()
    return {name: tensor for name, tensor in weights.items() if name not in filled}
