"""One immutable HDF5 file of the store: the features of some videos, under checksums."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from reelcap.data.atomic import written_aside
from reelcap.data.checksums import require_readable
from reelcap.data.errors import InputError

FORMAT = 1


class DamagedShard(InputError):
    """A shard's bytes are not those that were written."""


@dataclass(frozen=True)
class StoredVideo:
    key: str
    features: np.ndarray  # (steps, width)
    has_sound: bool = True


@dataclass(frozen=True)
class ShardContents:
    keys: list[str]
    soundless: list[str]
    width: int
    precision: str


def write_shard(path: Path, rows: Sequence[StoredVideo], precision: str) -> ShardContents:
    """Write these videos as one shard.

    It is built in memory, because HDF5 cannot recover from a failed write: a full disk is then a plain OSError.
    """
    features = np.stack([row.features for row in rows], dtype=np.float32)
    image = io.BytesIO()
    with h5py.File(image, "w", libver=("v110", "v110")) as shard:  # from 1.10, metadata has checksums too
        shard.attrs["format"] = FORMAT
        shard.attrs["precision"] = np.bytes_(precision)
        shard.create_dataset("features", data=features, chunks=(1, *features.shape[1:]), fletcher32=True)
        shard.create_dataset("keys", data=np.array([row.key.encode() for row in rows]), fletcher32=True)
        shard.create_dataset("has_sound", data=[row.has_sound for row in rows], fletcher32=True)
        contents = _contents(shard)
    with written_aside(path) as aside:
        aside.write_bytes(image.getbuffer())
    return contents


def check_shard(path: Path) -> ShardContents:
    """A shard's contents, after reading every value so that every checksum is tested."""
    with opened(path) as shard:
        require_readable(int(shard.attrs["format"]), FORMAT, path)
        shard["features"][:]
        return _contents(shard)


def _contents(shard: h5py.File) -> ShardContents:
    keys = [key.decode() for key in shard["keys"][:]]
    soundless = [key for key, heard in zip(keys, shard["has_sound"][:], strict=True) if not heard]
    return ShardContents(keys, soundless, shard["features"].shape[2], shard.attrs["precision"].decode())


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    """Open a shard. Any failure of HDF5's within the block becomes a `DamagedShard`."""
    try:
        with h5py.File(path, "r", locking=False) as shard:
            yield shard
    except (PermissionError, FileNotFoundError):
        raise
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise damaged(path) from error


def damaged(path: Path) -> DamagedShard:
    return DamagedShard(f"{path}: damaged, and set aside. Run again to redo the videos that it held.")
