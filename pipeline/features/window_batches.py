"""Gathers a network's inputs from arriving frames, and runs them in batches that span videos."""

from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pipeline.features.networks import Network

Window = tuple[int, ...]
"""Frame numbers, or the number of one patch of sound."""


@dataclass(frozen=True)
class _Queued:
    inputs: list[Tensor]
    window: Window
    outputs: dict[Window, np.ndarray]


class WindowQueue:
    """One network's queue, first in, first out."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.size = 1 if network.spec.shared_stride else network.batch  # passes differ in length
        self.queue: deque[_Queued] = deque()

    def run_one(self) -> None:
        batch = [self.queue.popleft() for _ in range(min(self.size, len(self.queue)))]
        inputs = torch.stack([frame for queued in batch for frame in queued.inputs])
        if self.network.spec.kind != "sound":
            inputs = inputs.unflatten(0, (len(batch), -1))
        for queued, output in zip(batch, self.network.run(inputs), strict=True):
            queued.outputs[queued.window] = np.atleast_2d(output)


class ClipWindows:
    """One clip's windows for one network. Each is computed once, whichever steps and grids repeat it."""

    def __init__(self, batches: WindowQueue, windows: Iterable[Window]) -> None:
        self.batches = batches
        self.outputs: dict[Window, np.ndarray] = {}
        self._waiting = deque(sorted(set(windows), key=lambda window: window[::-1]))
        self._count = len(self._waiting)
        self._uses = Counter(number for window in self._waiting for number in window)
        self._held: dict[int, Tensor] = {}

    @property
    def complete(self) -> bool:
        return len(self.outputs) == self._count

    def add(self, numbers: list[int], arrays: np.ndarray) -> None:
        """Take what is needed of a piece, queue each window that is now whole, and let go of what none needs."""
        needed = [row for row, number in enumerate(numbers) if self._uses[number]]
        if not needed:
            return
        network, chosen = self.batches.network, arrays[needed]
        prepared = torch.from_numpy(chosen) if network.spec.kind == "sound" else network.prepare(chosen)
        self._held.update(zip((numbers[row] for row in needed), prepared, strict=True))
        while self._waiting and self._waiting[0][-1] <= numbers[-1]:
            window = self._waiting.popleft()
            self.batches.queue.append(_Queued([self._held[number] for number in window], window, self.outputs))
            self._uses.subtract(window)
        self._held = {number: frame for number, frame in self._held.items() if self._uses[number]}
