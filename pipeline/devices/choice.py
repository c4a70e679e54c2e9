"""Where networks run, and in which precision."""

from __future__ import annotations

import re
from functools import cache
from typing import TYPE_CHECKING

from reelcap.data.errors import InputError
from reelcap.pipeline.devices.cuda_faults import cuda_fault, has_gpu, remedy
from reelcap.pipeline.devices.made import record_device
from reelcap.pipeline.log import log

if TYPE_CHECKING:
    import torch


def choose_device(name: str = "auto") -> torch.device:
    """The device of this name, if it works. `auto` takes a GPU that works, and else the CPU, saying why if need be."""
    import torch

    if name == "auto":
        return torch.device("cuda" if _gpu_works() else "cpu")
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"The device {name!r} is unknown. Use auto, cpu, cuda, cuda:N or mps.")
    device = torch.device(name)
    if name == "mps" and not torch.backends.mps.is_available():
        raise InputError("There is no mps: it needs a Mac with Apple silicon. Use auto.")
    if device.type == "cuda":
        _require_working_gpu(name, device.index or 0)
    return device


def _require_working_gpu(name: str, index: int) -> None:
    """Refuse the CUDA device `name` if torch cannot use it or does not see it."""
    import torch

    if has_gpu():
        # A torch that does not fit the driver sees no device at all, and the first one's fault says why.
        fault = cuda_fault(index if index < torch.cuda.device_count() else 0)
        if fault:
            raise InputError(f"torch cannot use the GPU: {fault}. {remedy()}")
    count = torch.cuda.device_count()
    if index >= count:
        raise InputError(f"There is no {name}: torch sees {count} CUDA devices. Use auto, or see `reelcap doctor`.")


@cache
def _gpu_works() -> bool:
    """Whether there is a GPU that torch can use. If there is one that it cannot, this warns once."""
    if not has_gpu():
        return False
    if fault := cuda_fault(0):
        log.warning(f"torch cannot use the GPU: {fault}. The CPU is used instead, which is far slower. {remedy()}")
        return False
    return True


def name_device(work: str, device: torch.device, dtype: torch.dtype) -> None:
    """Log where and in which precision `work` runs, and record that for the provenance of the current stage."""
    import torch

    if device.type == "cuda":
        place = f"the GPU ({torch.cuda.get_device_name(device)})"
    elif device.type == "cpu":
        place = "the CPU"
    else:
        place = f"{device.type}, on which Reelcap is untried,"
    log.info(f"{work} on {place} in {precision_name(dtype)}.")
    record_device(device_name(device), precision_name(dtype))


def device_name(device: torch.device) -> str:
    import torch

    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type


def precision_name(dtype: torch.dtype) -> str:
    import torch

    return {torch.float32: "fp32", torch.float16: "fp16", torch.bfloat16: "bf16"}[dtype]


def computes_bf16(device: torch.device) -> bool:
    """Whether the device computes bf16 in hardware. Emulated bf16 is slower than fp32."""
    import torch

    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # A private call, since the oldest torch that we allow has no public way to ask.
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def extraction_dtype(precision: str, device: torch.device) -> torch.dtype:
    """The type in which extractors run on `device`, for a value of the setting `extract.precision`.

    `auto` is fp16 on CUDA, which keeps three more bits than bf16 and runs on every card, and fp32 elsewhere.
    """
    import torch

    automatic = torch.float16 if device.type == "cuda" else torch.float32
    fast = torch.bfloat16 if device.type == "cpu" and computes_bf16(device) else automatic
    dtypes = {"auto": automatic, "fast": fast, "fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
    if precision not in dtypes:
        raise InputError(f"The precision {precision!r} is unknown. Use one of {', '.join(dtypes)}.")
    return dtypes[precision]


def training_dtype(precision: str, device: torch.device) -> torch.dtype:
    """The type in which training runs on `device`, for a value of the setting `train.precision`.

    It is never fp16, in which small gradients vanish unless the loss is scaled.
    """
    import torch

    prefers_bf16 = precision == "fast" or (precision == "auto" and device.type == "cuda")
    return torch.bfloat16 if precision == "bf16" or (prefers_bf16 and computes_bf16(device)) else torch.float32
