"""An extractor's plain fp32 network with its weights, and what it says of itself."""

import json
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from reelcap.data.errors import InputError
from reelcap.extractors.checkpoint import Checkpoint, load_strictly, read_checkpoint, tensors_digest
from reelcap.extractors.extractor import Extractor
from reelcap.extractors.pixels import Pixels
from reelcap.extractors.registry import network_file, spec
from reelcap.extractors.spec import ExtractorSpec
from reelcap.pipeline.features.samplings import needed_side
from reelcap.pipeline.weights.locate import as_input_errors


@dataclass(frozen=True)
class Built:
    extractor: Extractor
    preprocessing: str
    """As the features' identity has it."""
    seeded: bool


def build_extractor(name: str, path: Path | None, settings: str = "", short_side: int = 0) -> Built:
    """`settings` are those of the stream, as JSON. The caller's random state is left alone.

    `short_side` is that at which some stored features were decoded; 0 is what the network needs.
    """
    its, own_weights = spec(name), ""
    with as_input_errors(), torch.random.fork_rng(devices=[]):
        checkpoint = read_checkpoint(path, its.tensors) if path else None
        if its.build:
            extractor, own_weights = _from_plugin(its, checkpoint, settings)
        else:
            extractor = network_file(name).build(name, checkpoint)
            if json.loads(settings or "{}").get("whole_frame"):
                assert isinstance(extractor.preprocessing, Pixels)
                extractor.preprocessing = extractor.preprocessing.uncropped()
    spacing = "spread over the step" if its.spread else f"at {its.frame_rate:g} a second"
    window = f"{its.frames} frames {spacing}; " if its.frames > 1 else ""
    short_side = short_side or needed_side(its, str(extractor.preprocessing))
    window += f"decoded at {short_side}; " if short_side != ExtractorSpec.short_side else ""
    preprocessing = f"{window}{extractor.preprocessing}{own_weights}"
    return Built(extractor.eval().requires_grad_(False), preprocessing, bool(checkpoint and checkpoint.seeded))


def _from_plugin(its: ExtractorSpec, checkpoint: Checkpoint | None, settings: str) -> tuple[Extractor, str]:
    """The network, and words for its identity if it brings weights that are in no checkpoint known to Reelcap."""

    def build() -> Extractor:
        assert its.build
        extractor = its.build(its.settings(**json.loads(settings or "{}"))) if its.settings else its.build()
        if not isinstance(getattr(extractor, "preprocessing", None), str if its.kind == "sound" else Pixels):
            wanted = "a text that describes it" if its.kind == "sound" else "a reelcap.Pixels"
            raise InputError(f"{its.name} needs the attribute `preprocessing`: {wanted}.")
        if checkpoint:
            load_strictly(extractor, checkpoint.tensors, checkpoint.path, its.name)
        return extractor

    extractor, loaded = build(), bool(checkpoint)
    if not (weights := _own_weights(extractor, loaded)):
        return extractor, ""
    if (digest := tensors_digest(weights)) != tensors_digest(_own_weights(build(), loaded)):
        raise InputError(
            f"{its.name} has random weights, which differ each time that it is built. Load them in its `build`, "
            "or name its checkpoint in the spec's `files`."
        )
    return extractor, f"; own weights {digest[:16]}"


def _own_weights(extractor: Extractor, has_checkpoint: bool) -> dict[str, torch.Tensor]:
    """Parameters, buffers, and tensors and arrays that are plain attributes; but none that a checkpoint has filled."""
    found = dict(chain(extractor.named_parameters(), extractor.named_buffers()))
    for path, module in extractor.named_modules():
        for name, value in vars(module).items():
            for number, one in enumerate(value if isinstance(value, list | tuple) else [value]):
                if isinstance(one, torch.Tensor) or (isinstance(one, np.ndarray) and one.dtype.kind in "biuf"):
                    found[f"{path}.{name}[{number}]"] = (
                        one if isinstance(one, torch.Tensor) else torch.tensor(one.copy())
                    )
    filled = extractor.state_dict().keys() if has_checkpoint else ()
    return {name: value for name, value in found.items() if name not in filled}
