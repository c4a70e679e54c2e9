"""Copies to and from a GPU that wait for no work but their own."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from reelcap.pipeline.devices.resources import if_out_of_memory

_FOR_EVERY_GPU = 1
"""CUDA's flag cudaHostRegisterPortable."""


class SharedUploader:
    """Copies arrays from the decoders' shared memory to a GPU, which reads them there itself, so no core is used.

    Each decoder's thread calls it. The copies have their own stream, so that they never wait for a network.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream_of_networks = torch.cuda.current_stream(device)
        self._stream = torch.cuda.Stream(device)

    @if_out_of_memory("Extraction", "change extract.device")
    def __call__(self, shared: np.ndarray) -> Tensor:
        with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            _pin(shared.base)
            uploaded = torch.from_numpy(shared).to(self._device, non_blocking=True)
            _wait_for(self._stream)
        uploaded.record_stream(self._stream_of_networks)
        return uploaded


def _pin(memory: Any) -> None:
    """Lock the pages of a decoder's `SharedMemory`. If the driver will not, it copies through a buffer of its own."""
    if memory.unpin:  # it has been tried before
        return
    runtime = torch.cuda.cudart()
    address = np.frombuffer(memory, np.uint8).ctypes.data
    is_pinned = runtime.cudaHostRegister(address, len(memory), _FOR_EVERY_GPU) == runtime.cudaError.success

    def unpin() -> None:
        if is_pinned:
            runtime.cudaHostUnregister(address)

    memory.unpin = unpin


def upload(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """The values on `device`. A copy to a GPU is only queued, and not waited for."""
    if isinstance(values, np.ndarray):  # a decoder's buffer may be read-only or strided, which torch does not take
        values = torch.from_numpy(np.require(values, requirements=["C", "W"]))
    if device.type == "cuda" and values.is_cpu:
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


def download(values: Tensor) -> np.ndarray:
    """The values as an array on the host. Work that another thread queues on the GPU meanwhile is not waited for."""
    if not values.is_cuda:
        return values.cpu().numpy()
    pinned = values.to("cpu", non_blocking=True)
    _wait_for(torch.cuda.current_stream(values.device))
    return pinned.numpy().copy()


def _wait_for(stream: torch.cuda.Stream) -> None:
    """Wait for the work that the stream has now. The thread sleeps, which leaves its core to a decoder."""
    stream.record_event(torch.cuda.Event(blocking=True)).synchronize()
