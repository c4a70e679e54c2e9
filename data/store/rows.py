"""Reading one video of a shard straight into the caller's array, with its checksum tested.

HDF5 is asked only where each row lies. Its own reads hold one lock for all threads, and test checksums more slowly than
a GPU uses the features.
"""

import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from reelcap.data.store.shards import damaged, opened

_MODULUS = 65535
_POSITIONS = np.arange(257)


@dataclass(frozen=True)
class ShardRows:
    """Where each video's features lie in a shard's file."""

    path: Path
    shape: tuple[int, int]
    offsets: dict[int, int]
    """Where each row's float32 values start in the file. Their four bytes of checksum follow them."""
    _passed: dict[int, int] = field(default_factory=dict)
    """The fingerprint of each row that has passed its checksum. Training reads a row often, and this is quicker."""

    @classmethod
    def of(cls, path: Path) -> "ShardRows":
        chunks: list = []
        with opened(path) as shard:
            shard["features"].id.chunk_iter(chunks.append)
            offsets = {chunk.chunk_offset[0]: chunk.byte_offset for chunk in chunks}
            return cls(path, shard["features"].shape[1:], offsets)

    def read_into(self, row: int, out: np.ndarray) -> None:
        """Read a row into `out`, which is contiguous float32 of this shard's shape. Raises if the row is damaged."""
        checksum = np.empty(2, "<u2")
        file = os.open(self.path, os.O_RDONLY)
        try:
            bytes_read = os.preadv(file, [out.data, checksum.data], self.offsets[row])
        finally:
            os.close(file)
        fingerprint = _fingerprint(out)
        if row in self._passed:
            intact = fingerprint == self._passed[row]
        else:
            intact = fletcher_sums(out) == tuple(checksum % _MODULUS)
        if bytes_read != out.nbytes + checksum.nbytes or not intact:
            raise damaged(self.path)
        self._passed[row] = fingerprint


def _fingerprint(values: np.ndarray) -> int:
    """A quick hash of a row. Each step's numbers are summed as bits, with odd weights so that their order counts."""
    return hash(np.einsum("ij,j->i", values.view(np.uint32), _weights(values.shape[1])).tobytes())


@cache
def _weights(width: int) -> np.ndarray:
    return np.random.default_rng(0).integers(1 << 32, size=width, dtype=np.uint32) | 1


def fletcher_sums(values: np.ndarray) -> tuple[int, int]:
    """HDF5's Fletcher32, modulo 65535: the sum of the 16-bit words, and the sum of their running sums.

    The second weighs word i of n by n - i. Only i modulo 65535 matters, so words that far apart are added first. The
    positions in what remains, laid out as 255 rows of 257, follow from the sums of its rows and of its columns.
    """
    words = values.reshape(-1).view("<u2")
    whole = len(words) - len(words) % _MODULUS
    wide = np.uint32 if len(words) < 250 * _MODULUS else np.uint64
    folded = words[:whole].reshape(-1, _MODULUS).sum(axis=0, dtype=wide)
    folded[: len(words) - whole] += words[whole:]
    columns, rows = (folded.reshape(255, 257).sum(axis, dtype=wide).astype(np.int64) for axis in (0, 1))
    total = int(rows.sum())
    positions = 257 * int(rows @ _POSITIONS[:255]) + int(columns @ _POSITIONS)
    # HDF5 reads each word with its high byte first, and swapping the bytes is multiplying by 256.
    return 256 * total % _MODULUS, 256 * (len(words) * total - positions) % _MODULUS
