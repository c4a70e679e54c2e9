"""Where networks run, and in which precision."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from data.errors import InputError

if TYPE_CHECKING:
    import torch


def choose_device(name: str = "auto") -> torch.device:
    import torch

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"The device {name!r} is unknown. Use auto, cpu, cuda or cuda:N.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        raise InputError(f"There is no {name}: torch sees {count} CUDA devices. Use auto, or see `reelcap doctor`.")
    return device


def computes_bf16(device: torch.device) -> bool:
    """Whether the hardware itself does; emulated bf16 is slower than fp32."""
    import torch

    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()  # the oldest torch that we allow has no public way to ask


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """`auto` is fp16 on CUDA, which keeps three more bits than bf16 and runs on every card, and fp32 elsewhere."""
    import torch

    automatic = torch.float16 if device.type == "cuda" else torch.float32
    fast = torch.bfloat16 if device.type == "cpu" and computes_bf16(device) else automatic
    dtypes = {"auto": automatic, "fast": fast, "fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
    if precision not in dtypes:
        raise InputError(f"The precision {precision!r} is unknown. Use one of {', '.join(dtypes)}.")
    return dtypes[precision]
