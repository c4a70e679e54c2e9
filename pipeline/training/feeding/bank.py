"""A set of videos' features, served as batches of tensors."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from reelcap.pipeline.devices.resources import free_bytes
from reelcap.pipeline.features.stored import StoredFeatures
from reelcap.pipeline.training.feeding.read_ahead import ReadAhead

Features = Mapping[str, np.ndarray]
"""Video id -> (steps, width), read when asked for."""
SHARE_OF_FREE_MEMORY = 0.5
"""The rest is left for the model, its gradients and its activations."""


@dataclass(frozen=True)
class VideoBatch:
    """The features of some videos, as `Captioner.encode` takes them."""

    ids: list[str]
    streams: list[Tensor]
    categories: Tensor

    def select(self, rows: Sequence[int]) -> "VideoBatch":
        """Only the videos at these places."""
        index = torch.tensor(rows).to(self.categories.device, non_blocking=True)
        streams = [stream[index] for stream in self.streams]
        return VideoBatch([self.ids[row] for row in rows], streams, self.categories[index])


class FeatureBank:
    """Keeps the features on the GPU if they fit there, else in host memory, else reads each batch from the store."""

    def __init__(
        self, streams: Sequence[Features], categories: Mapping[str, int], device: torch.device, most_bytes: float = 0
    ) -> None:
        """`categories` has each video's, by id, in the order of the rows. Features over `most_bytes` are not kept."""
        self.ids = list(categories)
        self.device = device
        self._streams = streams
        self._categories = torch.tensor(list(categories.values()))
        self._shapes = [stream[self.ids[0]].shape for stream in streams]
        self.size_bytes = len(self.ids) * sum(map(prod, self._shapes)) * torch.float32.itemsize
        self.place: Literal["device", "host", "store"] = "store"
        self._held: list[Tensor] = []

        def fits(where: torch.device) -> bool:
            return self.size_bytes <= most_bytes and self.size_bytes <= SHARE_OF_FREE_MEMORY * free_bytes(where)

        if device.type == "cuda" and fits(device):
            with suppress(torch.OutOfMemoryError):  # another program took the room meanwhile
                self._held = self._read_all(device)
                self.place = "device"
        if self.place == "store" and fits(torch.device("cpu")):
            self._held = self._read_all(torch.device("cpu"))
            self.place = "host"
        self._read_ahead = ReadAhead(partial(_fill, streams, self.ids, self._held), self._shapes, device)

    def serve(self, batches: Sequence[Sequence[int]]) -> Iterator[VideoBatch]:
        """Each batch of rows in turn, without ever waiting for a GPU. A batch is good until the next is asked for."""
        read = map(self._select, batches) if self.place == "device" else self._read_ahead(batches)
        for rows, streams in zip(batches, read, strict=True):
            index = torch.tensor(rows)
            categories = self._categories[index].to(self.device, non_blocking=True)
            yield VideoBatch([self.ids[row] for row in rows], streams, categories)

    def batches(self, size: int = 64) -> Iterator[VideoBatch]:
        """All the videos in their order, so many at a time."""
        return self.serve(self._in_order(size))

    def statistics(self) -> tuple[Tensor, Tensor]:
        """Each feature's mean and standard deviation over all videos and steps, the streams side by side."""
        sums = torch.zeros((), dtype=torch.float64)
        count = 0
        for batch in self.batches():
            rows = torch.cat(batch.streams, dim=-1).flatten(0, 1)
            rows = (rows if rows.is_cuda else rows.cpu()).double()  # mps has no float64
            sums = sums + torch.stack([rows.sum(dim=0), rows.square().sum(dim=0)])
            count += len(rows)
        mean, mean_square = sums / count
        return mean.float(), (mean_square - mean.square()).clamp(min=0).sqrt().float()

    def _select(self, rows: Sequence[int]) -> list[Tensor]:
        """These rows of each stream, from the features that are kept on the GPU."""
        index = torch.tensor(rows).to(self.device, non_blocking=True)
        return [held.index_select(0, index) for held in self._held]

    def _in_order(self, size: int) -> list[range]:
        """All the rows, in runs of `size`."""
        return [range(len(self.ids))[start : start + size] for start in range(0, len(self.ids), size)]

    def _read_all(self, device: torch.device) -> list[Tensor]:
        """Read each stream of all the videos into one tensor on `device`."""
        held = [torch.empty(len(self.ids), *shape, device=device) for shape in self._shapes]
        read = ReadAhead(partial(_fill, self._streams, self.ids, []), self._shapes, device)
        parts = self._in_order(16)
        for rows, streams in zip(parts, read(parts), strict=True):
            for whole, part in zip(held, streams, strict=True):
                whole[rows.start : rows.stop] = part
        return held


def _fill(
    streams: Sequence[Features], ids: list[str], held: list[Tensor], stream: int, row: int, out: np.ndarray
) -> None:
    """Write one video's features of one stream into `out`, from the `held` tensors if there are any.

    It is no method, since a bank that referred to itself would keep its gigabytes until the next garbage collection.
    """
    features = streams[stream]
    if held:
        out[:] = held[stream].numpy()[row]
    elif isinstance(features, StoredFeatures):
        features.read(ids[row], out)
    else:
        out[:] = features[ids[row]]
