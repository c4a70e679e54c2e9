"""Batches that threads put together in host memory while the last one is being used.

They are threads, and not a DataLoader's processes, because reading and copying do not hold Python's lock. Processes
would copy each batch once more, through shared memory, of which a container has less than one batch by default.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from pipeline.devices.cores import usable_cores

Fill = Callable[[int, int, np.ndarray], object]
"""Writes a stream's row, both by number, into the array."""
MOST_READERS = 4


def read_ahead(
    fill: Fill, shapes: Sequence[tuple[int, ...]], batches: Sequence[Sequence[int]], device: torch.device
) -> Iterator[list[Tensor]]:
    """Each batch of rows, as a tensor on `device` for each stream. On the CPU, a later batch reuses its memory."""
    readers, most = min(MOST_READERS, usable_cores()), max(map(len, batches), default=0)
    coming: deque[tuple[list[Tensor], Future[list[Tensor]]]] = deque()
    spare: list[list[Tensor]] = []

    def gather(rows: Iterable[int], buffers: list[Tensor]) -> list[Tensor]:
        for stream, buffer in enumerate(buffers):
            for row, out in zip(rows, buffer.numpy(), strict=True):
                fill(stream, row, out)
        return buffers

    def hand_over() -> Iterator[list[Tensor]]:
        buffers, filled = coming.popleft()
        yield [tensor.to(device, non_blocking=device.type == "cuda") for tensor in filled.result()]
        if device.type != "cuda":  # torch itself reuses pinned memory, once its copy to the GPU is done
            spare.append(buffers)

    threads = ThreadPoolExecutor(readers, "feature-reader")
    try:
        for rows in batches:
            pinned = device.type == "cuda"
            buffers = spare.pop() if spare else [torch.empty(most, *shape, pin_memory=pinned) for shape in shapes]
            coming.append((buffers, threads.submit(gather, rows, [buffer[: len(rows)] for buffer in buffers])))
            if len(coming) > readers + 1:
                yield from hand_over()
        while coming:
            yield from hand_over()
    finally:
        threads.shutdown(cancel_futures=True)
