"""Copies to and from a GPU that wait for no work but their own."""

import numpy as np
import torch
from torch import Tensor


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
    torch.cuda.current_stream(values.device).record_event().synchronize()
    return pinned.numpy().copy()
