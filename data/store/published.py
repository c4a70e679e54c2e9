"""Features as other repositories publish them: NumPy and HDF5 files. Nothing is ever unpickled."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from data.errors import InputError

SUFFIXES = {".npy", ".npz", ".h5", ".hdf5", ".hdf"}
MAX_VALUES = 1 << 27
"""For one video: 2,048 values for every frame of a 36-minute video."""

_ID_LISTS = {"ids", "video_ids", "vids", "names", "video_names", "keys"}


@dataclass(frozen=True)
class Published:
    video: str
    path: Path
    features: np.ndarray  # float32 (rows in order of time, width)
    named: bool = False  # by a list of ids


def feature_files(sources: Sequence[Path]) -> list[Path]:
    """The files given, and those in the folders given and their subfolders."""
    files = []
    for source in sources:
        if not source.exists():
            raise InputError(f"{source}: no such file or folder.")
        inside = (path for path in source.rglob("*") if path.suffix.lower() in SUFFIXES and path.name[0] != ".")
        found = sorted(inside) if source.is_dir() else [source]
        if not found:
            raise InputError(f"{source}: holds no .npy, .npz or HDF5 files.")
        files += found
    return list(dict.fromkeys(files))


def read_features(path: Path, key: str | None = None, ids: Sequence[str] | None = None) -> Iterator[Published]:
    """One video at a time. `key` picks among several arrays; `ids` names the rows of one array of all videos."""
    try:
        if h5py.is_hdf5(path):
            with h5py.File(path, "r", locking=False) as file:
                names: list[str] = []
                file.visit(names.append)
                arrays = {name: item for name in names if isinstance(item := file[name], h5py.Dataset)}
                yield from _videos(path, list(arrays), arrays, key, ids)
        elif isinstance(loaded := np.load(path, mmap_mode="r", allow_pickle=False), np.ndarray):
            yield from _videos(path, [path.stem], {path.stem: loaded}, None, ids)
        else:
            with loaded:
                yield from _videos(path, loaded.files, loaded, key, ids)
    except (ValueError, EOFError, OSError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path}: not a whole NumPy or HDF5 file of numbers. Pickled files (.pkl, .pt, object arrays) can run "
            "code, and are never loaded; save their arrays with numpy.save."
        ) from error


def _videos(
    path: Path, names: list[str], arrays: Any, key: str | None, ids: Sequence[str] | None
) -> Iterator[Published]:
    if listed := [name for name in names if name.lower() in _ID_LISTS]:
        ids = ids or [one.decode() if isinstance(one, bytes) else str(one) for one in arrays[listed[0]][:].tolist()]
        names = [name for name in names if name not in listed]
    leaves = sorted({name.rpartition("/")[2] for name in names})
    if key:
        names = [name for name in names if name.rpartition("/")[2] == key]
    if not names:
        raise InputError(f"{path}: holds no array{f' called {key}' if key else ''}. It has: {leaves[:8]}.")
    if ids is not None:
        if len(names) > 1:
            raise InputError(f"{path}: holds several arrays ({', '.join(leaves[:8])}). Choose one with --key.")
        table = arrays[names[0]]
        if len(ids) == 1 and table.ndim in (1, 2):
            yield replace(_checked(ids[0], path, table), named=True)
            return
        if table.ndim < 2 or len(table) != len(ids):
            raise InputError(f"{path}: an array of shape {table.shape} does not have a row for each of {len(ids)} ids.")
        yield from (replace(_checked(video, path, table[row]), named=True) for row, video in enumerate(ids))
        return
    grouped = len(leaves) < len(names) and all("/" in name for name in names)  # a group of arrays for each video
    if grouped and not key and len(leaves) > 1:
        raise InputError(f"{path}: each video has several arrays ({', '.join(leaves[:8])}). Choose one with --key.")
    for name in names:
        video = (name.rpartition("/")[0] or path.stem) if key or grouped else name
        yield _checked(video, path, arrays[name])


def _checked(video: str, path: Path, array: Any) -> Published:
    where, shape = f"{path}: {video}", array.shape or ()
    sides = [side for side in shape if side != 1]
    if array.dtype.kind not in "fiu" or not shape or 0 in shape:
        raise InputError(f"{where} holds no numbers (shape {shape}, type {array.dtype}).")
    if len(sides) > 2:
        raise InputError(
            f"{where} has shape {shape}, not (time, width). If its rows are videos, name them with --ids; "
            "if it has regions or pixels, pool them first."
        )
    if math.prod(shape) > MAX_VALUES:
        raise InputError(f"{where} has shape {shape}, above the limit of {MAX_VALUES:,} values a video.")
    with np.errstate(over="ignore"):
        features = np.asarray(array[()], np.float32)
    if not np.isfinite(features).all():
        raise InputError(f"{where} holds values that are not finite. Mend or remove it.")
    return Published(video, path, features if features.ndim == 2 else features.reshape(-1, sides[-1] if sides else 1))
