"""Copies to and from a GPU that wait for no work but their own."""

import numpy as np
import torch
from torch import Tensor


def pinned_copy(values: np.ndarray) -> Tensor:
    """In memory that a GPU reads by itself. NumPy copies with one thread, where torch would wake them all."""
    pinned = torch.empty(values.shape, dtype=getattr(torch, values.dtype.name), pin_memory=True)
    np.copyto(pinned.numpy(), values)
    return pinned


def upload(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    if isinstance(values, np.ndarray):  # a decoder's buffer may be read-only or strided, which torch does not take
        values = torch.from_numpy(np.require(values, requirements=["C", "W"]))
    if device.type == "cuda" and values.is_cpu:
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


def download(values: Tensor) -> np.ndarray:
    """Work that another thread queues meanwhile is not waited for."""
    if not values.is_cuda:
        return values.cpu().numpy()
    pinned = values.to("cpu", non_blocking=True)
    arrived = torch.cuda.Event(blocking=True)  # which sleeps, and leaves its core to a decoder
    torch.cuda.current_stream(values.device).record_event(arrived).synchronize()
    return pinned.numpy().copy()
