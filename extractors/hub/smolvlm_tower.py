"""SmolVLM2's vision tower and connector. A step's features are its picture's tokens, side by side."""

from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from reelcap.extractors.checkpoint import Checkpoint, load_strictly
from reelcap.extractors.extractor import Extractor
from reelcap.extractors.hub.files import import_transformers, read_json
from reelcap.extractors.pixels import Pixels
from reelcap.extractors.registry import HUB_CONFIGS, TOWER_CHECKPOINTS, hub_model, spec
from reelcap.extractors.spec import ExtractorError, HubFiles


class Tower(Extractor):
    def __init__(self, vision_model: nn.Module, connector: nn.Module, patches: int, preprocessing: Pixels) -> None:
        super().__init__()
        self.model = nn.ModuleDict({"vision_model": vision_model, "connector": connector})
        self.patches = patches
        """The patches along each side of a picture."""
        self.preprocessing = preprocessing

    def forward(self, windows: Tensor) -> Tensor:
        """Each window's tokens, side by side. A window of four frames becomes one picture, in reading order."""
        vision_part = self.model["vision_model"].get_submodule
        frames_a_side = round(windows.shape[1] ** 0.5)
        pictures = (
            windows.unflatten(1, (frames_a_side, frames_a_side)).permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
        )
        pictures = pictures.to(next(vision_part("embeddings").parameters()).dtype)
        all_patches = torch.ones(len(pictures), self.patches, self.patches, dtype=torch.bool, device=pictures.device)
        # The tower's own forward would wait for a GPU, to learn that nothing is masked.
        hidden = vision_part("encoder")(vision_part("embeddings")(pictures, all_patches)).last_hidden_state
        return self.model["connector"](vision_part("post_layernorm")(hidden)).flatten(1)


def source(name: str) -> HubFiles:
    import_transformers(name)  # no use downloading what cannot be run
    return HubFiles(
        repo=hub_model(name), checkpoints=TOWER_CHECKPOINTS, configs=HUB_CONFIGS, check=partial(_check, name)
    )


def _check(name: str, file: Path) -> None:
    """Refuse a config.json of another family than SmolVLM2. Any other file passes."""
    if file.name != HUB_CONFIGS[0]:
        return
    kind = read_json(file).get("model_type")
    if kind != "smolvlm":
        raise ExtractorError(f"{hub_model(name)} is a {kind!r} model, and not one of the SmolVLM2 family.")


def build(name: str, checkpoint: Checkpoint) -> Extractor:
    """The tower and connector in a whole SmolVLM2's checkpoint, as the config files beside it describe them."""
    transformers = import_transformers(name)
    settings, processor = (read_json(checkpoint.path.with_name(file)) for file in HUB_CONFIGS)
    _check(name, checkpoint.path.with_name(HUB_CONFIGS[0]))
    from transformers.models.smolvlm.modeling_smolvlm import SmolVLMConnector, SmolVLMVisionTransformer

    from reelcap.extractors.hub import cpu_attention

    try:
        parts = {key: settings[key] for key in ("vision_config", "text_config", "scale_factor")}
        size = processor["max_image_size"]["longest_edge"]
        mean = tuple(processor["image_mean"])
        std = tuple(processor["image_std"])
    except KeyError as error:
        raise ExtractorError(f"{checkpoint.path.parent}: its {' or '.join(HUB_CONFIGS)} lacks {error}.") from None
    config = transformers.SmolVLMConfig(**parts, pad_token_id=0)
    frames_a_side = round(spec(name).frames ** 0.5)
    frame = (size // frames_a_side, size // frames_a_side)
    pixels = Pixels(resize=frame, crop=frame, mean=mean, std=std, interpolation="lanczos")
    with torch.device("meta"):
        vision = SmolVLMVisionTransformer(config.vision_config)
        connector = SmolVLMConnector(config)
    vision.set_attn_implementation(cpu_attention.NAME)
    tower = Tower(vision, connector, size // config.vision_config.patch_size, pixels)
    tower.width = (tower.patches // config.scale_factor) ** 2 * config.text_config.hidden_size
    load_strictly(tower, checkpoint.tensors, checkpoint.path, name)
    return tower
