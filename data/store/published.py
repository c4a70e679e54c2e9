"""Features as other repositories publish them: NumPy and HDF5 files. Nothing is ever unpickled."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np

from reelcap.data.errors import InputError

T = TypeVar("T")

EXPORTED_BY, EXPORTED_ID = "reelcap", "id"
"""Attributes of a file that Reelcap exported, and of each of its datasets whose name could not be its id."""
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


@dataclass(frozen=True)
class _Found:
    video: str
    array: Callable[[], Any]
    named: bool = False


def is_export(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path, "r", locking=False) as file:
        return EXPORTED_BY in file.attrs


def read_ids(path: Path, key: str | None = None, ids: Sequence[str] | None = None) -> list[str]:
    """Those of `read_features`, without reading the features."""
    return list(_read(path, key, ids, lambda found: found.video))


def read_features(path: Path, key: str | None = None, ids: Sequence[str] | None = None) -> Iterator[Published]:
    """One video at a time. `key` picks among several arrays; `ids` names the rows of one array of all videos."""
    return _read(path, key, ids, lambda found: _checked(found.video, path, found.array(), found.named))


def _read(path: Path, key: str | None, ids: Sequence[str] | None, take: Callable[[_Found], T]) -> Iterator[T]:
    try:
        if h5py.is_hdf5(path):
            with h5py.File(path, "r", locking=False) as file:
                names: list[str] = []
                file.visit(names.append)
                arrays = {name: item for name in names if isinstance(item := file[name], h5py.Dataset)}
                if EXPORTED_BY in file.attrs and not key and ids is None:
                    for name, array in arrays.items():
                        yield take(_Found(array.attrs.get(EXPORTED_ID, name), partial(arrays.get, name), named=True))
                else:
                    yield from map(take, _videos(path, list(arrays), arrays, key, ids))
        elif isinstance(loaded := np.load(path, mmap_mode="r", allow_pickle=False), np.ndarray):
            yield from map(take, _videos(path, [path.stem], {path.stem: loaded}, None, ids))
        else:
            with loaded:
                yield from map(take, _videos(path, loaded.files, loaded, key, ids))
    except (ValueError, EOFError, OSError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path}: not a whole NumPy or HDF5 file of numbers. Pickled files (.pkl, .pt, object arrays) can run "
            "code, and are never loaded; save their arrays with numpy.save."
        ) from error


def _videos(path: Path, names: list[str], arrays: Any, key: str | None, ids: Sequence[str] | None) -> Iterator[_Found]:
    # An array of real numbers is the features of a video that happens to have such a name.
    if listed := [name for name in names if name.lower() in _ID_LISTS and not _is_features(arrays[name])]:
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
            yield _Found(ids[0], lambda: table, named=True)
            return
        if table.ndim < 2 or len(table) != len(ids):
            raise InputError(f"{path}: an array of shape {table.shape} does not have a row for each of {len(ids)} ids.")
        yield from (_Found(video, partial(table.__getitem__, row), named=True) for row, video in enumerate(ids))
        return
    grouped = len(leaves) < len(names) and all("/" in name for name in names)  # a group of arrays for each video
    if grouped and not key and len(leaves) > 1:
        raise InputError(f"{path}: each video has several arrays ({', '.join(leaves[:8])}). Choose one with --key.")
    for name in names:
        video = (name.rpartition("/")[0] or path.stem) if key or grouped else name
        yield _Found(video, partial(arrays.__getitem__, name))


def _is_features(array: Any) -> bool:
    return array.dtype.kind == "f" and (array.ndim > 1 or bool((array[()] % 1).any()))


def _checked(video: str, path: Path, array: Any, named: bool) -> Published:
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
    features = features if features.ndim == 2 else features.reshape(-1, sides[-1] if sides else 1)
    return Published(video, path, features, named)
