"""DINOv2, CLIP and SigLIP, which see one frame at each step."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from reelcap.extractors.hub.family import HubEncoder
from reelcap.extractors.hub.processor_pixels import read_pixels
from reelcap.extractors.pixels import Pixels


class ImageEncoder(HubEncoder):
    unused = ("text_model", "text_projection", "logit_scale", "logit_bias", "classifier")

    @classmethod
    def read_config(cls, settings: dict[str, Any]) -> Any:
        vision_settings = dict(settings.get("vision_config", settings))
        # A whole CLIP states its projection's width beside the vision settings, where it is only a default.
        if "projection_dim" in settings:
            vision_settings["projection_dim"] = settings["projection_dim"]
        return super().read_config(vision_settings)

    @classmethod
    def read_processor(cls, file: Path) -> Pixels:
        return read_pixels(file)


class Dinov2(ImageEncoder):
    model_class = "Dinov2Model"

    def forward(self, windows: Tensor) -> Tensor:
        """The class token, beside the mean of the patches."""
        tokens = self.model(pixel_values=windows[:, 0]).last_hidden_state
        first_patch = 1 + getattr(self.model.config, "num_register_tokens", 0)
        return torch.cat([tokens[:, 0], tokens[:, first_patch:].mean(1)], dim=1)


class Dinov2WithRegisters(Dinov2):
    model_class = "Dinov2WithRegistersModel"


class Clip(ImageEncoder):
    model_class = "CLIPVisionModelWithProjection"

    def forward(self, windows: Tensor) -> Tensor:
        return self.model(pixel_values=windows[:, 0]).image_embeds


class Siglip(ImageEncoder):
    model_class = "SiglipVisionModel"

    def forward(self, windows: Tensor) -> Tensor:
        return self.model(pixel_values=windows[:, 0]).pooler_output
