"""A published checkpoint in a model of transformers, which knows how its tensors have been renamed over time."""

from typing import Any

import torch

from reelcap.extractors.checkpoint import Checkpoint
from reelcap.extractors.hub.files import import_transformers, loading_quietly


def load_model(model_class: Any, config: Any, checkpoint: Checkpoint) -> tuple[Any, dict[str, list[str]]]:
    """A model in fp32 with a checkpoint's weights, and the names of the missing, unexpected and misshapen tensors.

    Missing and misshapen weights are left random, so the caller must refuse or remove them.
    """
    # CLIP's published files hold a buffer of positions, which only some versions of transformers pass over.
    tensors = {key: value for key, value in checkpoint.tensors.items() if not key.endswith(".position_ids")}
    with loading_quietly(import_transformers(model_class.__name__)):
        model, report = model_class.from_pretrained(
            None,
            config=config,
            state_dict=tensors,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    faults = {
        "missing": sorted(report["missing_keys"]),
        "unexpected": sorted(report["unexpected_keys"]),
        "misshapen": sorted(key for key, *_ in report["mismatched_keys"]),
    }
    return model, faults


def part_of(key: str, model: Any) -> str:
    """The top-level part of `model` that a tensor's name points to: `encoder` for `wav2vec2.encoder.norm.bias`."""
    return key.removeprefix(f"{model.base_model_prefix}.").partition(".")[0]
