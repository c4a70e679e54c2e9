"""A set of videos' features, served as batches of tensors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

Features = Mapping[str, np.ndarray]
"""Video id -> (steps, width), read when asked for."""


@dataclass(frozen=True)
class VideoBatch:
    """Some videos, as `Captioner.encode` takes it."""

    ids: list[str]
    streams: list[Tensor]
    categories: Tensor

    def select(self, rows: Sequence[int]) -> "VideoBatch":
        rows = list(rows)
        return VideoBatch([self.ids[row] for row in rows], [s[rows] for s in self.streams], self.categories[rows])


class FeatureBank:
    """Keeps the features on the device if they fit in `resident_bytes`; otherwise reads each batch when needed."""

    def __init__(
        self,
        streams: Sequence[Features],
        categories: Mapping[str, int],
        device: torch.device,
        resident_bytes: float = 0,
    ) -> None:
        self.ids = list(categories)
        self.device = device
        self._streams = streams
        self._categories = torch.tensor(list(categories.values()), device=device)
        self._resident: list[Tensor] | None = None
        if len(self.ids) * sum(stream[self.ids[0]].nbytes for stream in streams) <= resident_bytes:
            self._resident = self._read(self.ids)

    def _read(self, ids: Sequence[str]) -> list[Tensor]:
        tensors = []
        for stream in self._streams:
            first = stream[ids[0]]
            stacked = np.empty((len(ids), *first.shape), np.float32)
            for row, video in enumerate(ids):
                stacked[row] = stream[video] if row else first
            tensors.append(torch.from_numpy(stacked).to(self.device))
        return tensors

    def take(self, rows: Sequence[int]) -> VideoBatch:
        ids, index = [self.ids[row] for row in rows], torch.tensor(rows, device=self.device)
        streams = [s.index_select(0, index) for s in self._resident] if self._resident else self._read(ids)
        return VideoBatch(ids, streams, self._categories[index])

    def batches(self, size: int = 64) -> Iterator[VideoBatch]:
        for start in range(0, len(self.ids), size):
            yield self.take(range(start, min(start + size, len(self.ids))))

    def statistics(self) -> tuple[Tensor, Tensor]:
        """Each feature's mean and standard deviation over all videos and steps, the streams side by side."""
        sums, count = torch.zeros((), dtype=torch.float64), 0
        for batch in self.batches():
            rows = torch.cat(batch.streams, dim=-1).flatten(0, 1).cpu().double()
            sums, count = sums + torch.stack([rows.sum(dim=0), rows.square().sum(dim=0)]), count + len(rows)
        mean, square = sums / count
        return mean.float(), (square - mean.square()).clamp(min=0).sqrt().float()
