"""DINOv2, CLIP and SigLIP image encoders through transformers, from the hub or a folder."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from reelcap.extractors.checkpoint import Checkpoint, refuse_mismatch
from reelcap.extractors.extractor import Extractor
from reelcap.extractors.hub.files import import_transformers, loading_quietly, read_json
from reelcap.extractors.pixels import Pixels
from reelcap.extractors.registry import HUB_CHECKPOINTS, HUB_CONFIGS, HUB_PREFIX
from reelcap.extractors.spec import ExtractorError, HubFiles

_PIL_BILINEAR = 2
_TEXT_TOWER = ("text_model.", "text_projection.", "logit_")


def _class_token_and_patches(output: Any, config: Any) -> Tensor:
    """DINOv2's features: its class token, beside the mean of its patches."""
    tokens = output.last_hidden_state
    first_patch = 1 + getattr(config, "num_register_tokens", 0)
    return torch.cat([tokens[:, 0], tokens[:, first_patch:].mean(1)], dim=1)


@dataclass(frozen=True)
class Family:
    """A kind of encoder: its class in transformers, and what makes one vector of its output and its config."""

    model_class: str
    pool: Callable[[Any, Any], Tensor]


_CLIP = Family("CLIPVisionModelWithProjection", lambda output, _: output.image_embeds)
_SIGLIP = Family("SiglipVisionModel", lambda output, _: output.pooler_output)
FAMILIES = {
    "dinov2": Family("Dinov2Model", _class_token_and_patches),
    "dinov2_with_registers": Family("Dinov2WithRegistersModel", _class_token_and_patches),
    "clip": _CLIP,
    "clip_vision_model": _CLIP,
    "siglip": _SIGLIP,
    "siglip_vision_model": _SIGLIP,
}


class HubEncoder(Extractor):
    def __init__(self, model: nn.Module, family: Family, preprocessing: Pixels) -> None:
        super().__init__()
        self.model = model
        self.family = family
        self.preprocessing = preprocessing

    def forward(self, windows: Tensor) -> Tensor:
        return self.family.pool(self.model(pixel_values=windows[:, 0]), self.model.config)


def source(name: str) -> HubFiles:
    import_transformers(name)  # no use downloading what cannot be run
    repo = name.removeprefix(HUB_PREFIX)
    return HubFiles(repo=repo, checkpoints=HUB_CHECKPOINTS, configs=HUB_CONFIGS, check=partial(_check, name))


def build(name: str, checkpoint: Checkpoint) -> Extractor:
    """The image encoder in a checkpoint, without any text tower, as the config files beside it describe it."""
    transformers = import_transformers(name)
    settings_file, processor_file = map(checkpoint.path.with_name, HUB_CONFIGS)
    settings = read_json(settings_file)
    family = _family(name, settings)
    pixels = _read_pixels(processor_file)
    model_class = getattr(transformers, family.model_class)
    vision_settings = dict(settings.get("vision_config", settings))
    # A whole CLIP states its projection's width beside the vision settings, where it is only a default.
    if "projection_dim" in settings:
        vision_settings["projection_dim"] = settings["projection_dim"]
    config = model_class.config_class.from_dict(vision_settings)
    tensors = {key: value for key, value in checkpoint.tensors.items() if not key.startswith(_TEXT_TOWER)}
    # CLIP's published files hold a buffer of positions, which only some versions of transformers pass over.
    tensors = {key: value for key, value in tensors.items() if not key.endswith(".position_ids")}
    with loading_quietly(transformers):
        model, report = model_class.from_pretrained(
            None,
            config=config,
            state_dict=tensors,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,  # reported below with the rest
            output_loading_info=True,
        )
    refuse_mismatch(
        checkpoint.path,
        name,
        missing=sorted(report["missing_keys"]),
        unexpected=sorted(key for key in report["unexpected_keys"] if not key.startswith("classifier.")),
        misshapen=sorted(key for key, *_ in report["mismatched_keys"]),
    )
    return HubEncoder(model, family, pixels)


def _check(name: str, file: Path) -> None:
    """Refuse a config.json of an unknown family, or a preprocessor_config.json that lacks a field."""
    if file.name == HUB_CONFIGS[0]:
        _family(name, read_json(file))
    else:
        _read_pixels(file)


def _family(name: str, settings: dict[str, Any]) -> Family:
    if not (family := FAMILIES.get(settings.get("model_type", ""))):
        raise ExtractorError(f"{name} is a {settings.get('model_type')!r} model. Use DINOv2, CLIP or SigLIP.")
    return family


def _read_pixels(file: Path) -> Pixels:
    try:
        return _pixels(read_json(file))
    except KeyError as error:
        raise ExtractorError(f"{file}: {error} is missing.") from None


def _pixels(processor: dict[str, Any]) -> Pixels:
    """The preprocessing that a preprocessor_config.json describes. Older files have bare numbers for sizes."""
    size = processor["size"]
    if isinstance(size, int):
        resize: int | tuple[int, int] = size
    elif size.get("shortest_edge"):
        resize = size["shortest_edge"]
    else:
        resize = (size["height"], size["width"])
    crop = processor["crop_size"] if processor.get("do_center_crop") else size
    return Pixels(
        resize=resize,
        crop=(crop, crop) if isinstance(crop, int) else (crop["height"], crop["width"]),
        mean=tuple(processor["image_mean"]),
        std=tuple(processor["image_std"]),
        interpolation="bilinear" if processor.get("resample") == _PIL_BILINEAR else "bicubic",
    )
