"""X-CLIP, VideoMAE and V-JEPA 2, which see as many frames at each step as they were trained on."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor

from reelcap.extractors.hub.family import HubEncoder
from reelcap.extractors.hub.processor_pixels import read_pixels
from reelcap.extractors.pixels import Pixels
from reelcap.extractors.spec import ExtractorSpec


class VideoEncoder(HubEncoder):
    @classmethod
    def read_processor(cls, file: Path) -> Pixels:
        # The published files of X-CLIP and VideoMAE leave their crop to transformers' default.
        return read_pixels(file, defaults={"crop_size": 224})


class XClip(VideoEncoder):
    """X-CLIP (Ni et al. 2022) was trained on frames from all parts of a clip, so it gets them spread over a step."""

    model_class = "XCLIPModel"
    unused = (
        *("text_model", "text_projection", "logit_scale"),
        *("prompts_generator", "prompts_visual_layernorm", "prompts_visual_projection"),
    )

    @classmethod
    def fit_spec(cls, spec: ExtractorSpec, config: Any) -> ExtractorSpec:
        return replace(spec, kind="motion", frames=config.vision_config.num_frames, spread=True, batch=2)

    def forward(self, windows: Tensor) -> Tensor:
        return self.model.get_video_features(pixel_values=windows).pooler_output


class VideoMae(VideoEncoder):
    """VideoMAE (Tong et al. 2022) was trained on every fourth frame of Kinetics, which has 30 a second."""

    model_class = "VideoMAEModel"
    unused = ("decoder", "encoder_to_decoder", "mask_token", "fc_norm", "classifier")

    @classmethod
    def fit_spec(cls, spec: ExtractorSpec, config: Any) -> ExtractorSpec:
        return replace(spec, kind="motion", frames=config.num_frames, frame_rate=30 / 4, batch=2)

    def forward(self, windows: Tensor) -> Tensor:
        return self.model(pixel_values=windows).last_hidden_state.mean(1)


class VJepa2(VideoEncoder):
    """V-JEPA 2 (Assran et al. 2025) was trained on four frames a second."""

    model_class = "VJEPA2Model"
    unused = ("predictor", "pooler", "classifier")

    @classmethod
    def fit_spec(cls, spec: ExtractorSpec, config: Any) -> ExtractorSpec:
        return replace(spec, kind="motion", frames=config.frames_per_clip, frame_rate=4, batch=1)

    def forward(self, windows: Tensor) -> Tensor:
        return self.model.encoder(pixel_values_videos=windows).last_hidden_state.mean(1)
