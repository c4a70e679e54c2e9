"""Gathers a network's inputs from arriving frames, and runs them in batches that span videos.

The work here is by the piece and by the batch, never by the frame, so that one process can serve many decoders.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reelcap.pipeline.devices.resources import if_out_of_memory
from reelcap.pipeline.devices.transfers import upload
from reelcap.pipeline.features.networks import Network

Window = tuple[int, ...]
"""Frame numbers in rising order, or the number of one patch of sound."""
Prepared = Future[dict[Network, Tensor]]
"""What each network needs of one piece of a video."""


def prepare_piece(piece: np.ndarray | Tensor, rows: Mapping[Network, list[int]]) -> dict[Network, Tensor]:
    """The piece goes to the device once, whatever the number of networks. Each takes its own `rows` there."""
    uploaded = {device: upload(piece, device) for device in {network.device for network in rows}}
    prepared = {}
    for network, its_rows in rows.items():
        chosen = uploaded[network.device]
        if len(its_rows) < len(chosen):
            chosen = chosen.index_select(0, _index(its_rows, network.device))
        prepared[network] = chosen if network.spec.kind == "sound" else network.prepare(chosen)
    return prepared


class Piece(NamedTuple):
    numbers: list[int]
    """Of the frames that one network takes from it."""
    prepared: Prepared


class Queued(NamedTuple):
    """Some windows of one clip, with the pieces that hold their frames."""

    windows: list[Window]
    pieces: list[Piece]
    outputs: dict[Window, np.ndarray]


class Batch:
    """Its windows are put together only when they are asked for, so that a network can take fewer at a time."""

    def __init__(self, network: Network, parts: list[Queued]) -> None:
        self.network, self.parts = network, parts

    def __len__(self) -> int:
        return sum(len(part.windows) for part in self.parts)

    def __getitem__(self, some: slice) -> Tensor:
        """(windows, frames, 3, h, w), or (windows, samples)."""
        tensors, rows, count = [], list[int](), 0
        for windows, pieces, _ in _between(self.parts, *some.indices(len(self))[:2]):
            first, last, places = min(windows)[0], windows[-1][-1], dict[int, int]()
            for numbers, prepared in pieces:
                if (start := bisect_left(numbers, first)) < (stop := bisect_right(numbers, last)):
                    tensors.append(prepared.result()[self.network][start:stop])
                    places.update(zip(numbers[start:stop], range(count, count := count + stop - start), strict=True))
            rows += map(places.__getitem__, chain.from_iterable(windows))
        gathered = torch.cat(tensors)[_index(rows, self.network.device)]
        return gathered if self.network.spec.kind == "sound" else gathered.unflatten(0, (-1, len(windows[0])))


class WindowQueue:
    """One network's queue, first in, first out."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.length = 0
        self._parts: list[Queued] = []

    @property
    def size(self) -> int:
        """It follows the network's, so that fewer frames wait on a GPU whose memory has run out."""
        return 1 if self.network.spec.shared_stride else self.network.batch  # passes differ in length

    def add(self, part: Queued) -> None:
        self._parts.append(part)
        self.length += len(part.windows)

    def take_batch(self) -> Batch:
        size = min(self.size, self.length)
        taken, self._parts = (list(_between(self._parts, *ends)) for ends in ((0, size), (size, self.length)))
        self.length -= size
        return Batch(self.network, taken)

    @if_out_of_memory("Extraction", "change extract.device")
    def run(self, batch: Batch) -> None:
        for _, prepared in chain.from_iterable(part.pieces for part in batch.parts):
            prepared.result()  # whose want of memory no smaller batch would mend
        features = self.network.run(batch)
        rows = iter(features.reshape(len(features), -1, features.shape[-1]))
        for windows, _, outputs in batch.parts:
            outputs.update(zip(windows, rows, strict=False))


class ClipWindows:
    """One clip's windows for one network. Each is computed once, whichever steps and grids repeat it."""

    def __init__(self, batches: WindowQueue, windows: Iterable[Window]) -> None:
        self.batches = batches
        self.outputs: dict[Window, np.ndarray] = {}
        self._waiting = deque(sorted(set(windows), key=lambda window: window[::-1]))
        self._count, self._needed = len(self._waiting), set[int]().union(*self._waiting)
        self._pieces: list[Piece] = []

    @property
    def complete(self) -> bool:
        return len(self.outputs) == self._count

    def needed_rows(self, numbers: list[int]) -> list[int]:
        return [row for row, number in enumerate(numbers) if number in self._needed]

    def add(self, piece: Piece) -> None:
        """Queue each window that is now whole, and let go of the pieces that no other needs."""
        pieces, whole = [*self._pieces, piece], []
        while self._waiting and self._waiting[0][-1] <= piece.numbers[-1]:
            whole.append(self._waiting.popleft())
        if whole:
            self.batches.add(Queued(whole, pieces, self.outputs))
        first = min(self._waiting)[0] if self._waiting else piece.numbers[-1] + 1
        self._pieces = [one for one in pieces if one.numbers[-1] >= first]


def _between(parts: Iterable[Queued], start: int, stop: int) -> Iterator[Queued]:
    """The parts, cut to these positions among all their windows."""
    for windows, pieces, outputs in parts:
        if some := windows[max(start, 0) : max(stop, 0)]:
            yield Queued(some, pieces, outputs)
        start, stop = start - len(windows), stop - len(windows)


def _index(rows: list[int], device: torch.device) -> Tensor:
    return torch.from_numpy(np.array(rows)).to(device, non_blocking=True)
