"""Extractors loaded for work: on their device, in their precision, and fed in batches that fit."""

import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from reelcap.data.errors import InputError
from reelcap.data.store.identity import Identity
from reelcap.extractors.extractor import Extractor
from reelcap.extractors.registry import fitted_spec, spec
from reelcap.extractors.spec import ExtractorSpec
from reelcap.pipeline.devices.choice import choose_device, computes_bf16, extraction_dtype, name_device, precision_name
from reelcap.pipeline.devices.resources import if_out_of_memory
from reelcap.pipeline.devices.transfers import download, upload
from reelcap.pipeline.features.build import build_extractor
from reelcap.pipeline.features.identity import checkpoint_of, unchanged_weights
from reelcap.pipeline.features.preprocessing import decoded_side
from reelcap.pipeline.log import log
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.weights.errors import as_input_errors

CUDA_BATCH_FACTOR = 16


class Inputs(Protocol):
    """A network's inputs for some steps: a tensor, or anything else whose slices are tensors."""

    def __len__(self) -> int: ...

    def __getitem__(self, steps: slice, /) -> Tensor: ...


class _Placed(NamedTuple):
    """An extractor on its device, and the type that it computes in. Threads must see the two change together."""

    extractor: Extractor
    dtype: torch.dtype


class Network:
    """An extractor that is ready to run. Several threads may use one at once."""

    def __init__(self, build: Callable[[], Extractor], spec: ExtractorSpec, settings: ExtractSettings) -> None:
        self.spec = spec
        self._build = build
        self.device = choose_device(settings.device)
        if self.device.type == "mps" and spec.kind == "sound":  # the log-mel needs float64
            self.device = torch.device("cpu")
        self.fixed_batches = settings.fixed_batches
        self.batch = spec.batch
        if self.device.type == "cuda" and not spec.takes_passes:
            self.batch *= CUDA_BATCH_FACTOR
        self._frames_at_once = sys.maxsize
        self._widening = threading.Lock()
        # Without weights there is nothing to gain from half precision.
        self._load(extraction_dtype(settings.precision if spec.files else "fp32", self.device))

    @property
    def extractor(self) -> Extractor:
        return self._placed.extractor

    @property
    def precision(self) -> str:
        return precision_name(self._placed.dtype)

    @torch.no_grad()
    def prepare(self, frames: np.ndarray | Tensor) -> Tensor:
        """Resize and normalise frames on the device, from uint8 (n, H, W, 3) to (n, 3, h, w)."""
        uploaded = upload(frames, self.device)
        return self._in_parts(len(uploaded), "_frames_at_once", lambda part: self.extractor.prepare(uploaded[part]))

    def run(self, inputs: Inputs) -> np.ndarray:
        """Features of any number of steps. If they overflow fp16, this and all later batches take a wider type."""
        placed = self._placed
        features = download(self.launch(inputs))
        if np.isfinite(features).all():
            return features
        if placed.dtype != torch.float16:
            raise InputError(
                f"{self.spec.name} gave features that are not finite in {self.precision}. Check its weights."
            )
        with self._widening:
            if self._placed is placed:  # no other thread has widened it meanwhile
                log.warning(f"The features of {self.spec.name} overflow fp16, so they are computed in a wider type.")
                self._load(torch.bfloat16 if computes_bf16(self.device) else torch.float32)
        return self.run(inputs)

    @torch.inference_mode()
    def launch(self, inputs: Inputs) -> Tensor:
        """Compute features and leave them on the device. Nothing here waits for a GPU."""
        return self._in_parts(len(inputs), "batch", lambda part: self._forward(upload(inputs[part], self.device)))

    @if_out_of_memory("Loading an extractor", "change extract.device")
    def _load(self, dtype: torch.dtype) -> None:
        """Build the extractor anew on its device, to compute in `dtype`."""
        extractor = self._build()
        if self.spec.build:  # a plug-in's code may rely on the order and the memory layout of its layers
            extractor.to(self.device)
        else:
            extractor.fold_batch_norms()
            extractor.place(self.device, dtype)
        self._placed = _Placed(extractor, dtype)
        name_device(f"Running {self.spec.name}", self.device, dtype)

    def _in_parts(self, count: int, limit: str, work: Callable[[slice], Tensor]) -> Tensor:
        """Call `work` on consecutive slices of `count` items, and join the results.

        `limit` names the attribute that holds a slice's size. When memory runs out it is halved, for good.
        """
        outputs = []
        done = 0
        while done < count:
            size = min(getattr(self, limit), count - done)
            try:
                outputs.append(work(slice(done, done + size)))
                done += size
            except RuntimeError as error:
                if not isinstance(error, torch.OutOfMemoryError) and "can't allocate memory" not in str(error):
                    raise
                tried = self.batch if self.fixed_batches and limit == "batch" else size
                if tried == 1:
                    raise InputError(
                        f"{self.spec.name} does not fit in the memory of {self.device}, even a step at a time. "
                        "Free some, or change the setting extract.device."
                    ) from None
                setattr(self, limit, min(getattr(self, limit), tried // 2))
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs)

    def _forward(self, batch: Tensor) -> Tensor:
        """Run the extractor on one batch, which is padded to its full size if batches are fixed."""
        extractor, dtype = self._placed
        count = len(batch)
        if self.fixed_batches and count < self.batch:
            batch = torch.cat([batch, batch.new_zeros(self.batch - count, *batch.shape[1:])])
        with torch.autocast(self.device.type, dtype, enabled=dtype != torch.float32):
            features = extractor(batch.contiguous() if self.spec.build else batch)
        if len(features) != len(batch) or features.ndim != (3 if self.spec.takes_passes else 2):
            raise InputError(
                f"{self.spec.name} gave features of shape {tuple(features.shape)} for {len(batch)} steps. "
                "Its `forward` must give (steps, width)."
            )
        return features[:count].float()


_loaded: dict[tuple, Network] = {}
_loading = threading.Lock()


def load_network(identity: Identity, settings: ExtractSettings, cache: Path) -> Network:
    """The network that makes features of this identity.

    It is kept for the life of the process, and shared by streams that differ only in their steps.
    """
    extractor_spec = spec(identity.name)  # a plug-in that has been run again has a new one
    key = replace(identity, steps=0), extractor_spec, settings.device, settings.precision, settings.fixed_batches
    with _loading:
        if key not in _loaded:
            build = partial(_build_as_before, identity, settings, cache)
            with as_input_errors():
                fitted = fitted_spec(identity.name, checkpoint_of(identity, settings, cache))
            _loaded[key] = Network(build, replace(fitted, short_side=decoded_side(identity)), settings)
        return _loaded[key]


def _build_as_before(identity: Identity, settings: ExtractSettings, cache: Path) -> Extractor:
    """Build the extractor that made `identity`, and refuse it if it now prepares its input in another way."""
    name = identity.name
    with unchanged_weights(name, checkpoint_of(identity, settings, cache)):
        checkpoint = checkpoint_of(identity, settings, cache)  # checks the digest again, now that changes are watched
        built = build_extractor(name, checkpoint, identity.settings, decoded_side(identity))
    if built.preprocessing != identity.preprocessing:
        maker = "plug-in" if spec(name).build else "libraries"
        raise InputError(
            f"These features of {name} were made with {identity.preprocessing}, and here it has "
            f"{built.preprocessing}. Use the {maker} that made them, or extract and train again."
        )
    return built.extractor
