"""Reading one video of a shard straight into the caller's array, with its checksum tested.

HDF5 is asked only where each row lies. Its own reads hold one lock for all threads, and test checksums more slowly than
a GPU uses the features.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data.store.shards import damaged, opened

_MODULUS = 65535


@dataclass(frozen=True)
class Rows:
    path: Path
    shape: tuple[int, int]
    offsets: dict[int, int]
    """Where each row's float32 values start in the file. Their four bytes of checksum follow them."""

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
        if count != out.nbytes + stored.nbytes or fletcher_sums(out) != tuple(stored % _MODULUS):
            raise damaged(self.path)


def fletcher_sums(values: np.ndarray) -> tuple[int, int]:
    """HDF5's Fletcher32 of a matrix, modulo 65535: the sum of its 16-bit words, and the sum of their running sums.

    The second weighs word i of n by n - i, which can be worked out from the sums of the rows and of the columns.
    """
    words = values.view("<u2")
    wide = np.uint32 if max(words.shape) <= 1 << 16 else np.uint64
    columns, rows = (words.sum(axis, dtype=wide).astype(np.int64) % _MODULUS for axis in (0, 1))
    total = int(rows.sum())
    positions = len(columns) * int(rows @ np.arange(len(rows))) + int(columns @ np.arange(len(columns)))
    # HDF5 reads each word with its high byte first, and swapping the bytes is multiplying by 256.
    return 256 * total % _MODULUS, 256 * (words.size * total - positions) % _MODULUS
