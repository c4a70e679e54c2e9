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
class Rows:
    path: Path
    shape: tuple[int, int]
    offsets: dict[int, int]
    """Where each row's float32 values start in the file. Their four bytes of checksum follow them."""
    _passed: dict[int, int] = field(default_factory=dict)
    """The fingerprint of each row that has passed its checksum. Training reads a row often, and this is quicker."""

    @classmethod
    def of(cls, path: Path) -> "Rows":
        chunks: list = []
        with opened(path) as shard:
            shard["features"].id.chunk_iter(chunks.append)
            return cls(
                path, shard["features"].shape[1:], {chunk.chunk_offset[0]: chunk.byte_offset for chunk in chunks}
            )

    def read_into(self, row: int, out: np.ndarray) -> None:
        """`out` is contiguous float32, of this shard's shape."""
        stored, file = np.empty(2, "<u2"), os.open(self.path, os.O_RDONLY)
        try:
            count = os.preadv(file, [out.data, stored.data], self.offsets[row])
        finally:
            os.close(file)
        found = _fingerprint(out)
        intact = found == self._passed[row] if row in self._passed else fletcher_sums(out) == tuple(stored % _MODULUS)
        if count != out.nbytes + stored.nbytes or not intact:
            raise damaged(self.path)
        self._passed[row] = found


def _fingerprint(values: np.ndarray) -> int:
    """From each step's sum of its numbers' bits, each with an odd weight of its own, so that their order counts too."""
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
    total, positions = int(rows.sum()), 257 * int(rows @ _POSITIONS[:255]) + int(columns @ _POSITIONS)
    # HDF5 reads each word with its high byte first, and swapping the bytes is multiplying by 256.
    return 256 * total % _MODULUS, 256 * (len(words) * total - positions) % _MODULUS
