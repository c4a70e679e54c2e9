"""Extractors by name; plug-ins add theirs to `SPECS`. Nothing here imports torch until a network is asked for."""

import importlib
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from reelcap.extractors.sharded import SHARD_INDEX, WHOLE
from reelcap.extractors.spec import ExtractorSpec

HUB_PREFIX = "hf:"
HUB_CHECKPOINTS = ("model.safetensors", "pytorch_model.bin")
HUB_CONFIGS = ("config.json", "preprocessor_config.json")
TOWER_PREFIX = "smolvlm:"
TILED_PREFIX = "smolvlm:tiled:"
TOWER_CHECKPOINTS = (WHOLE, SHARD_INDEX)

_TOWER_TENSORS = ("model.vision_model.", "model.connector.")
_I3D_FILES = ("rgb_imagenet.pt", "i3d_rgb_imagenet.pt", "model_rgb.pth", "i3d_rgb.pt")
_C3D_FILES = ("c3d_sports1m_pretrain_20201016-dcc47ddc.pth", "c3d.pickle", "c3d-pretrained.pth")
_INCEPTION_I3D = ExtractorSpec(
    "i3d-inception", "motion", "inception_i3d", frames=16, frame_rate=25, batch=2, files=_I3D_FILES
)

# Batches are at least 2 where they can be: for a batch of one, torch picks a slower 3-d convolution on a CPU.
SPECS = {
    entry.name: entry
    for entry in (
        ExtractorSpec("i3d", "motion", "resnet_i3d", frames=8, frame_rate=30 / 8, batch=2, files=("I3D_8x8_R50.pyth",)),
        _INCEPTION_I3D,
        replace(_INCEPTION_I3D, name="i3d-inception-shared", weights_of="i3d-inception", shared_stride=8, batch=1),
        ExtractorSpec("c3d", "motion", "c3d", frames=16, frame_rate=30, batch=4, files=_C3D_FILES),
        ExtractorSpec("frame-colours", "image", "frame_colours"),
        ExtractorSpec("frame-difference", "motion", "frame_difference", frames=3, frame_rate=3),
        ExtractorSpec("vggish", "sound", "vggish", batch=32, files=("vggish-10086976.pth",)),
        ExtractorSpec("log-mel", "sound", "log_mel", batch=32),
    )
}


def spec(name: str) -> ExtractorSpec:
    """The spec of the extractor of this name. An unknown name is taken for timm's, and checked when first needed.

    An `hf:` model is taken for an image encoder here. To learn its kind and its frames, use `fitted_spec`.
    """
    if name in SPECS:
        return SPECS[name]
    if name.startswith(HUB_PREFIX):
        return ExtractorSpec(name, "image", "hub.encoder", batch=8, files=HUB_CHECKPOINTS, configs=HUB_CONFIGS)
    if name.startswith(TOWER_PREFIX):
        tower = ExtractorSpec(name, "image", "hub.smolvlm_tower", batch=1, short_side=512, weights_of=hub_model(name))
        tower = replace(tower, files=TOWER_CHECKPOINTS, configs=HUB_CONFIGS, tensors=_TOWER_TENSORS)
        return replace(tower, frames=4, spread=True) if name.startswith(TILED_PREFIX) else tower
    return ExtractorSpec(name, "image", "timm_model", batch=8, files=HUB_CHECKPOINTS)


def fitted_spec(name: str, checkpoint: Path | None) -> ExtractorSpec:
    """The spec of an extractor with this checkpoint. An `hf:` name alone does not tell what its model looks at."""
    if checkpoint and spec(name).module == "hub.encoder":
        return network_file(name).fitted_spec(name, checkpoint)
    return spec(name)


def hub_model(name: str) -> str:
    """The name on the hub, or the folder, that an extractor's name holds; empty if it holds none."""
    for prefix in (HUB_PREFIX, TILED_PREFIX, TOWER_PREFIX):
        if name.startswith(prefix):
            return name.removeprefix(prefix)
    return ""


def network_file(name: str) -> ModuleType:
    """A built-in extractor's module, with `build(name, checkpoint) -> Extractor`.

    If it has weights, there is also `source(name)`. Unless those are a model of transformers, `architecture(name)`
    gives a module whose state `build` accepts as a checkpoint.
    """
    return importlib.import_module(f"reelcap.extractors.{spec(name).module}")
