"""Extractors loaded for work: on their device, in their precision, and fed in batches that fit."""

import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from data.errors import InputError
from data.store.identity import Identity
from extractors.extractor import Extractor
from extractors.registry import spec
from extractors.spec import ExtractorSpec
from pipeline.devices import choose_device, choose_dtype
from pipeline.features.build import build_extractor
from pipeline.features.identity import checkpoint_of
from pipeline.settings.extract import ExtractSettings

CUDA_BATCH_FACTOR = 16
_PRECISIONS = {torch.float32: "fp32", torch.float16: "fp16", torch.bfloat16: "bf16"}


class Network:
    def __init__(self, extractor: Extractor, spec: ExtractorSpec, settings: ExtractSettings) -> None:
        self.spec = spec
        self.device = choose_device(settings.device)
        # Without weights there is nothing to gain from half precision.
        self.dtype = choose_dtype(settings.precision if spec.files else "fp32", self.device)
        self.precision = _PRECISIONS[self.dtype]
        self.fixed_batches = settings.fixed_batches
        self.batch = spec.batch * (CUDA_BATCH_FACTOR if self.device.type == "cuda" and not spec.shared_stride else 1)
        if not spec.build:  # a plug-in need not run its layers in the order in which it declares them
            extractor.fold_batch_norms()
        extractor.place(self.device, self.dtype)
        self.extractor = extractor

    @torch.no_grad()
    def prepare(self, frames: np.ndarray) -> Tensor:
        """uint8 (n, H, W, 3) to (n, 3, h, w) on the device."""
        # A decoder's buffer may be read-only or strided, which torch does not take.
        return self.extractor.prepare(self._on_device(torch.from_numpy(np.require(frames, requirements=["C", "W"]))))

    def run(self, inputs: Tensor) -> np.ndarray:
        """Features of any number of windows or sound patches. A batch that does not fit is halved, for good."""
        outputs = []
        done = 0
        while done < len(inputs):
            batch = inputs[done : done + self.batch]
            try:
                outputs.append(self._forward(batch))
                done += len(batch)
            except RuntimeError as error:
                if not isinstance(error, torch.OutOfMemoryError) and "can't allocate memory" not in str(error):
                    raise
                if self.batch == 1:
                    raise InputError(
                        f"{self.spec.name} does not fit in the memory of {self.device}, even a step at a time. "
                        "Free some, or change the setting extract.device."
                    ) from None
                self.batch //= 2
        features = torch.cat(outputs).cpu().numpy()
        if not np.isfinite(features).all():
            advice = "Use --set extract.precision=bf16." if self.precision == "fp16" else "Check its weights."
            raise InputError(f"{self.spec.name} gave features that are not finite in {self.precision}. {advice}")
        return features

    @torch.inference_mode()
    def _forward(self, batch: Tensor) -> Tensor:
        count = len(batch)
        batch = self._on_device(batch)
        if self.fixed_batches and count < self.batch:
            batch = torch.cat([batch, batch.new_zeros(self.batch - count, *batch.shape[1:])])
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            features = self.extractor(batch)
        if len(features) != len(batch) or features.ndim != (3 if self.spec.shared_stride else 2):
            raise InputError(
                f"{self.spec.name} gave features of shape {tuple(features.shape)} for {len(batch)} steps. "
                "Its `forward` must give (steps, width)."
            )
        return features[:count].float()

    def _on_device(self, tensor: Tensor) -> Tensor:
        if self.device.type == "cuda" and tensor.is_cpu:  # a pinned copy does not wait for work already queued
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor


_loaded: dict[tuple, Network] = {}
_loading = threading.Lock()


def load_network(identity: Identity, settings: ExtractSettings, cache: Path) -> Network:
    """Kept for the life of the process, and shared by streams that differ only in their steps."""
    key = replace(identity, steps=0), settings.device, settings.precision, settings.fixed_batches
    with _loading:
        if key not in _loaded:
            built = build_extractor(identity.name, checkpoint_of(identity, settings, cache), identity.settings)
            if built.preprocessing != identity.preprocessing:
                raise InputError(
                    f"These features of {identity.name} were made with {identity.preprocessing}, and here it has "
                    f"{built.preprocessing}. Install the libraries that made them, or extract and train again."
                )
            _loaded[key] = Network(built.extractor, spec(identity.name), settings)
        return _loaded[key]
