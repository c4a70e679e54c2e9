"""Batches that threads put together in host memory while the last one is being used.

They are threads, and not a DataLoader's processes, because reading and copying do not hold Python's lock. Processes
would copy each batch once more, through shared memory, of which a container has less than one batch by default.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

Fill = Callable[[int, int, np.ndarray], object]
"""Writes a stream's row, both by number, into the array."""
READERS = 4


class ReadAhead:
    def __init__(self, fill: Fill, shapes: Sequence[tuple[int, ...]], device: torch.device) -> None:
        """`shapes` are those of one row of each stream."""
        self._fill = fill
        self._shapes = shapes
        self._device = device
        self._spare: list[list[Tensor]] = []
        """Buffers to use again, since fresh memory from the kernel costs more than filling it."""

    def __call__(self, batches: Sequence[Sequence[int]]) -> Iterator[list[Tensor]]:
        """Each batch of rows, as a tensor on the device for each stream. On the CPU, a later one reuses its memory."""
        most_rows = max(map(len, batches), default=0)
        on_gpu = self._device.type == "cuda"
        waiting = deque(batches)
        coming: deque[tuple[list[Tensor], Future[list[Tensor]]]] = deque()
        self._spare = [buffers for buffers in self._spare if len(buffers[0]) >= most_rows]
        threads = ThreadPoolExecutor(READERS, "feature-reader")
        try:
            while waiting or coming:
                while waiting and len(coming) <= READERS:
                    if self._spare:
                        buffers = self._spare.pop()
                    else:
                        buffers = [torch.empty(most_rows, *shape, pin_memory=on_gpu) for shape in self._shapes]
                    coming.append((buffers, threads.submit(self._gather, waiting.popleft(), buffers)))
                buffers, filled = coming.popleft()
                yield [tensor.to(self._device, non_blocking=on_gpu) for tensor in filled.result()]
                if not on_gpu:  # torch itself reuses pinned memory, once its copy to the GPU is done
                    self._spare.append(buffers)
        finally:
            threads.shutdown(cancel_futures=True)

    def _gather(self, rows: Sequence[int], buffers: list[Tensor]) -> list[Tensor]:
        """Fill each stream's buffer with these rows, and return the parts that were filled."""
        for stream, buffer in enumerate(buffers):
            for row, out in zip(rows, buffer.numpy(), strict=False):
                self._fill(stream, row, out)
        return [buffer[: len(rows)] for buffer in buffers]
