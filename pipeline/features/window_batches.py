"""Gathers a network's inputs from arriving frames, and runs them in batches that span videos."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pipeline.devices.memory import if_out_of_memory
from pipeline.devices.transfers import upload
from pipeline.features.networks import Network

Window = tuple[int, ...]
"""Frame numbers, or the number of one patch of sound."""
Prepared = Future[dict[Network, Sequence[Tensor]]]
"""What each network needs of one piece of a video."""


def prepare_piece(piece: np.ndarray | Tensor, rows: Mapping[Network, list[int]]) -> dict[Network, Sequence[Tensor]]:
    """The piece goes to the device once, whatever the number of networks. Each takes its own `rows` there."""
    uploaded = {device: upload(piece, device) for device in {network.device for network in rows}}
    prepared: dict[Network, Sequence[Tensor]] = {}
    for network, its_rows in rows.items():
        chosen = uploaded[network.device]
        if len(its_rows) < len(chosen):
            chosen = chosen.index_select(0, torch.tensor(its_rows).to(network.device, non_blocking=True))
        prepared[network] = (chosen if network.spec.kind == "sound" else network.prepare(chosen)).unbind()
    return prepared


@dataclass(frozen=True)
class Queued:
    inputs: list[tuple[Prepared, int]]
    window: Window
    outputs: dict[Window, np.ndarray]


class WindowQueue:
    """One network's queue, first in, first out."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.queue: deque[Queued] = deque()

    @property
    def size(self) -> int:
        """It follows the network's, so that fewer frames wait on a GPU whose memory has run out."""
        return 1 if self.network.spec.shared_stride else self.network.batch  # passes differ in length

    def take_batch(self) -> list[Queued]:
        return [self.queue.popleft() for _ in range(min(self.size, len(self.queue)))]

    @if_out_of_memory("Extraction", "change extract.device")
    def run(self, batch: list[Queued]) -> None:
        pieces = {piece: piece.result()[self.network] for piece in {piece for one in batch for piece, _ in one.inputs}}
        features = self.network.run([[pieces[piece][at] for piece, at in one.inputs] for one in batch])
        for queued, output in zip(batch, features, strict=True):
            queued.outputs[queued.window] = np.atleast_2d(output)


class ClipWindows:
    """One clip's windows for one network. Each is computed once, whichever steps and grids repeat it."""

    def __init__(self, batches: WindowQueue, windows: Iterable[Window]) -> None:
        self.batches = batches
        self.outputs: dict[Window, np.ndarray] = {}
        self._waiting = deque(sorted(set(windows), key=lambda window: window[::-1]))
        self._count = len(self._waiting)
        self._last_use = {number: window for window in self._waiting for number in window}
        self._held: dict[int, tuple[Prepared, int]] = {}

    @property
    def complete(self) -> bool:
        return len(self.outputs) == self._count

    def needed_rows(self, numbers: list[int]) -> list[int]:
        return [row for row, number in enumerate(numbers) if number in self._last_use]

    def add(self, numbers: list[int], prepared: Prepared) -> None:
        """Take the needed rows of a piece, queue each window that is now whole, and let go of what none needs."""
        self._held |= {numbers[row]: (prepared, at) for at, row in enumerate(self.needed_rows(numbers))}
        while self._waiting and self._waiting[0][-1] <= numbers[-1]:
            window = self._waiting.popleft()
            self.batches.queue.append(Queued([self._held[number] for number in window], window, self.outputs))
            for number in window:
                if self._last_use[number] is window:
                    self._held.pop(number, None)
