"""Whisper's encoder, wav2vec 2 and AST, which hear a long stretch of sound at once."""

import math
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from reelcap.extractors.hub.family import HubEncoder
from reelcap.extractors.hub.files import import_transformers, read_json
from reelcap.extractors.spec import SAMPLE_RATE_HZ, ExtractorError, ExtractorSpec

FEWEST_SAMPLES = SAMPLE_RATE_HZ * 25 // 1000
"""The first window of each of these models. Less sound than this is lengthened with silence."""
HOP_SAMPLES = SAMPLE_RATE_HZ * 10 // 1000
"""From one frame of Whisper's or AST's spectrogram to the next."""


class SoundEncoder(HubEncoder):
    processor_class: ClassVar[str]
    """The name of the class in transformers that makes the model's input of samples."""

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__(model, f"{self.processor_class}, mono at {SAMPLE_RATE_HZ} Hz")
        self.processor = processor

    @classmethod
    def read_processor(cls, file: Path) -> Any:
        processor_class = getattr(import_transformers(cls.processor_class), cls.processor_class)
        with warnings.catch_warnings(action="ignore"):  # AST's warns of a mel band that is empty by design
            processor = processor_class.from_dict(read_json(file))
        if processor.sampling_rate != SAMPLE_RATE_HZ:
            raise ExtractorError(
                f"{file}: this model takes sound at {processor.sampling_rate} Hz, and Reelcap gives {SAMPLE_RATE_HZ}."
            )
        return processor

    @classmethod
    def fit_spec(cls, spec: ExtractorSpec, config: Any) -> ExtractorSpec:
        return replace(spec, kind="sound", stretch_seconds=cls.most_samples(config) / SAMPLE_RATE_HZ, batch=1)

    @classmethod
    def most_samples(cls, config: Any) -> int:
        """The length of the longest stretch that the model hears."""
        raise NotImplementedError

    def encode(self, inputs: Tensor, samples: int) -> Tensor:
        """The model's outputs in order of time, (B, times, width), without those for what the processor has padded."""
        raise NotImplementedError

    def forward(self, stretches: Tensor) -> Tensor:
        stretches = functional.pad(stretches, (0, max(0, FEWEST_SAMPLES - stretches.shape[1])))
        with torch.autocast("cpu", enabled=False):  # or Whisper's spectrogram would be in half precision
            prepared = self.processor(stretches.cpu().numpy(), sampling_rate=SAMPLE_RATE_HZ, return_tensors="pt")
        inputs = prepared[self.model.main_input_name].to(stretches.device, torch.float32)
        return self.encode(inputs, stretches.shape[1])


class Whisper(SoundEncoder):
    """The encoder of Whisper (Radford et al. 2022), which gives an output for every two frames of its spectrogram."""

    model_class = "WhisperModel"
    processor_class = "WhisperFeatureExtractor"
    unused = ("decoder", "proj_out", "layer_weights", "projector", "classifier")

    @classmethod
    def most_samples(cls, config: Any) -> int:
        return config.max_source_positions * 2 * HOP_SAMPLES

    def encode(self, inputs: Tensor, samples: int) -> Tensor:
        return self.model.encoder(inputs).last_hidden_state[:, : math.ceil(samples / (2 * HOP_SAMPLES))]


class Wav2Vec2(SoundEncoder):
    """wav2vec 2 (Baevski et al. 2020). It normalises over time, so padding would change all its outputs."""

    model_class = "Wav2Vec2Model"
    processor_class = "Wav2Vec2FeatureExtractor"
    unused = (
        *("masked_spec_embed", "quantizer", "project_q", "project_hid"),
        *("lm_head", "layer_weights", "projector", "classifier"),
    )

    @classmethod
    def most_samples(cls, config: Any) -> int:
        return 250_000  # the crops on which the base model was pretrained

    def encode(self, inputs: Tensor, samples: int) -> Tensor:
        return self.model(inputs).last_hidden_state


class Ast(SoundEncoder):
    """The Audio Spectrogram Transformer (Gong et al. 2021). An output is the mean of the patches at one time."""

    model_class = "ASTModel"
    processor_class = "ASTFeatureExtractor"
    unused = ("classifier",)

    @classmethod
    def most_samples(cls, config: Any) -> int:
        return config.max_length * HOP_SAMPLES

    def encode(self, inputs: Tensor, samples: int) -> Tensor:
        config = self.model.config
        patches = self.model(inputs).last_hidden_state[:, 2:]  # after the class and distillation tokens
        grid = patches.unflatten(1, self.model.embeddings.get_shape(config))  # (B, frequencies, times, width)
        return grid.mean(1)[:, : math.ceil(samples / (config.time_stride * HOP_SAMPLES))]
