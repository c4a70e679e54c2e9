"""Gathers a network's inputs from arriving frames, and runs them in batches that span videos.

The work here is by the piece and by the batch, never by the frame, so that one process can serve many decoders.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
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
    """Make each network's input from its own `rows` of some decoded frames or sound.

    The piece goes to the device once, whatever the number of networks.
    """
    uploaded = {device: upload(piece, device) for device in {network.device for network in rows}}
    prepared = {}
    for network, network_rows in rows.items():
        chosen = uploaded[network.device]
        if len(network_rows) < len(chosen):
            chosen = chosen.index_select(0, _index(network_rows, network.device))
        prepared[network] = chosen if network.spec.kind == "sound" else network.prepare(chosen)
    return prepared


class Piece(NamedTuple):
    """Some frames of a video that are being prepared for the networks."""

    numbers: list[int]
    """The numbers of the frames that one network takes from it."""
    prepared: Prepared


class Queued(NamedTuple):
    """Some windows of one clip, with the pieces that hold their frames."""

    windows: list[Window]
    pieces: list[Piece]
    outputs: dict[Window, np.ndarray]
    """Where the clip collects its windows' features."""


class WindowBatch:
    """A batch of windows for one network, from any number of clips.

    They are put together only when they are asked for, so that a network can take fewer at a time.
    """

    def __init__(self, network: Network, parts: list[Queued]) -> None:
        self.network = network
        self.parts = parts

    def __len__(self) -> int:
        return sum(len(part.windows) for part in self.parts)

    def __getitem__(self, positions: slice) -> Tensor:
        """Gather some of the windows into one tensor: (windows, frames, 3, h, w), or (windows, samples) of sound."""
        start, stop, _ = positions.indices(len(self))
        tensors = []
        rows: list[int] = []  # for each frame of each window, its row in the joined tensors
        row_count = 0
        for windows, pieces, _ in _between(self.parts, start, stop):
            first_frame = min(windows)[0]
            last_frame = windows[-1][-1]
            row_of_frame: dict[int, int] = {}
            for numbers, prepared in pieces:
                needed = slice(bisect_left(numbers, first_frame), bisect_right(numbers, last_frame))
                if frames := numbers[needed]:
                    tensors.append(prepared.result()[self.network][needed])
                    row_of_frame.update(zip(frames, range(row_count, row_count + len(frames)), strict=True))
                    row_count += len(frames)
            rows += [row_of_frame[frame] for window in windows for frame in window]
        gathered = torch.cat(tensors)[_index(rows, self.network.device)]
        return gathered if self.network.spec.kind == "sound" else gathered.unflatten(0, (-1, len(windows[0])))


class WindowQueue:
    """The windows that wait for one network, first in, first out."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.length = 0
        self._parts: list[Queued] = []

    @property
    def size(self) -> int:
        """The size of a full batch. It follows the network's, so that fewer frames wait when memory is short."""
        return 1 if self.network.spec.takes_passes else self.network.batch

    def add(self, part: Queued) -> None:
        self._parts.append(part)
        self.length += len(part.windows)

    def take_batch(self) -> WindowBatch:
        """Remove a full batch from the front of the queue, or all that it holds if that is less."""
        size = min(self.size, self.length)
        taken = list(_between(self._parts, 0, size))
        self._parts = list(_between(self._parts, size, self.length))
        self.length -= size
        return WindowBatch(self.network, taken)

    @if_out_of_memory("Extraction", "change extract.device")
    def run(self, batch: WindowBatch) -> None:
        """Run the network on a batch, and give each window's features to its clip."""
        # If preparing a piece ran out of memory, that is raised here, since no smaller batch would mend it.
        for part in batch.parts:
            for _, prepared in part.pieces:
                prepared.result()
        features = self.network.run(batch)
        rows = iter(features.reshape(len(features), -1, features.shape[-1]))
        for part in batch.parts:
            part.outputs.update(zip(part.windows, rows, strict=False))


class ClipWindows:
    """One clip's windows for one network. Each is computed once, whichever steps and grids repeat it."""

    def __init__(self, queue: WindowQueue, windows: Iterable[Window]) -> None:
        self.queue = queue
        self.outputs: dict[Window, np.ndarray] = {}
        self._waiting = deque(sorted(set(windows), key=lambda window: window[::-1]))  # by their last frames
        self._count = len(self._waiting)
        self._needed_frames = set[int]().union(*self._waiting)
        self._pieces: list[Piece] = []

    @property
    def complete(self) -> bool:
        """Whether every window has its features."""
        return len(self.outputs) == self._count

    def needed_rows(self, numbers: list[int]) -> list[int]:
        """The positions, among these frame numbers, of the frames that some window needs."""
        return [row for row, number in enumerate(numbers) if number in self._needed_frames]

    def add(self, piece: Piece) -> None:
        """Queue each window that is now whole, and let go of the pieces that no other needs."""
        pieces = [*self._pieces, piece]
        whole = []
        while self._waiting and self._waiting[0][-1] <= piece.numbers[-1]:
            whole.append(self._waiting.popleft())
        if whole:
            self.queue.add(Queued(whole, pieces, self.outputs))
        first_needed = min(self._waiting)[0] if self._waiting else piece.numbers[-1] + 1
        self._pieces = [kept for kept in pieces if kept.numbers[-1] >= first_needed]


def _between(parts: Iterable[Queued], start: int, stop: int) -> Iterator[Queued]:
    """The parts, cut to these positions among all their windows."""
    for windows, pieces, outputs in parts:
        if inside := windows[max(start, 0) : max(stop, 0)]:
            yield Queued(inside, pieces, outputs)
        start -= len(windows)
        stop -= len(windows)


def _index(rows: list[int], device: torch.device) -> Tensor:
    """Row numbers as a tensor on the device, sent without waiting for it."""
    return torch.from_numpy(np.array(rows)).to(device, non_blocking=True)
