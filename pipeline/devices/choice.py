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
    """`auto` takes a GPU that works. If there is one that does not, it says why, and takes the CPU."""
    import torch

    if name == "auto":
        return torch.device("cuda" if _gpu_works() else "cpu")
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"The device {name!r} is unknown. Use auto, cpu, cuda, cuda:N or mps.")
    device = torch.device(name)
    if name == "mps" and not torch.backends.mps.is_available():
        raise InputError("There is no mps: it needs a Mac with Apple silicon. Use auto.")
    if device.type == "cuda":
        if has_gpu() and (fault := cuda_fault(0 if _is_absent(device) else device.index or 0)):
            raise InputError(f"torch cannot use the GPU: {fault}. {remedy()}")
        if _is_absent(device):
            count = torch.cuda.device_count()
            raise InputError(f"There is no {name}: torch sees {count} CUDA devices. Use auto, or see `reelcap doctor`.")
    return device


def _is_absent(device: torch.device) -> bool:
    import torch

    return (device.index or 0) >= torch.cuda.device_count()


@cache
def _gpu_works() -> bool:
    if has_gpu() and (fault := cuda_fault(0)):
        log.warning(f"torch cannot use the GPU: {fault}. The CPU is used instead, which is far slower. {remedy()}")
        return False
    return has_gpu()


def name_device(work: str, device: torch.device, dtype: torch.dtype) -> None:
    import torch

    if device.type == "cuda":
        place = f"the GPU ({torch.cuda.get_device_name(device)})"
    else:
        place = "the CPU" if device.type == "cpu" else f"{device.type}, on which Reelcap is untried,"
    log.info(f"{work} on {place} in {precision_name(dtype)}.")
    record_device(device_name(device), precision_name(dtype))


def device_name(device: torch.device) -> str:
    import torch

    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type


def precision_name(dtype: torch.dtype) -> str:
    import torch

    return {torch.float32: "fp32", torch.float16: "fp16", torch.bfloat16: "bf16"}[dtype]


def computes_bf16(device: torch.device) -> bool:
    """Whether the hardware itself does; emulated bf16 is slower than fp32."""
    import torch

    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # A private call, since the oldest torch that we allow has no public way to ask.
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def extraction_dtype(precision: str, device: torch.device) -> torch.dtype:
    """`auto` is fp16 on CUDA, which keeps three more bits than bf16 and runs on every card, and fp32 elsewhere."""
    import torch

    automatic = torch.float16 if device.type == "cuda" else torch.float32
    fast = torch.bfloat16 if device.type == "cpu" and computes_bf16(device) else automatic
    dtypes = {"auto": automatic, "fast": fast, "fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
    if precision not in dtypes:
        raise InputError(f"The precision {precision!r} is unknown. Use one of {', '.join(dtypes)}.")
    return dtypes[precision]


def training_dtype(precision: str, device: torch.device) -> torch.dtype:
    """Never fp16, in which small gradients vanish unless the loss is scaled."""
    import torch

    if_native = precision == "fast" or (precision == "auto" and device.type == "cuda")
    return torch.bfloat16 if precision == "bf16" or (if_native and computes_bf16(device)) else torch.float32
