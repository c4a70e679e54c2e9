"""Features as other repositories publish them: NumPy and HDF5 files. Nothing is ever unpickled."""

import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from reelcap.data.errors import InputError
from reelcap.data.ids import some

EXPORTED_BY = "reelcap"
"""An attribute of every file that Reelcap exported."""
EXPORTED_ID = "id"
"""An attribute of each exported dataset whose name could not be its video's id."""
SUFFIXES = {".npy", ".npz", ".h5", ".hdf5", ".hdf"}
MAX_VALUES = 1 << 27
"""The most values of one video: 2,048 values for every frame of a 36-minute video."""

_ID_LISTS = {"ids", "video_ids", "vids", "names", "video_names", "keys"}
# The keys with which the tool video_features ends its files' names. The last are those of networks that have no times.
_KEYS_OF_TIMES = ("fps", "timestamps_ms")
_KEYS_OF_STREAMS = ("rgb", "flow")
_KEYS_OF_NETWORKS = ("vggish", "r21d", "s3d")


@dataclass(frozen=True)
class Published:
    """One video's features, as read from another repository's file."""

    video: str
    path: Path
    features: np.ndarray  # float32 (rows in order of time, width)
    named: bool = False  # by a list of ids, or by a file's name that ends in the key


def feature_files(sources: Sequence[Path]) -> list[Path]:
    """The files given, and those in the folders given and their subfolders."""
    files = []
    for source in sources:
        if not source.exists():
            raise InputError(f"{source}: no such file or folder.")
        if not source.is_dir():
            files.append(source)
            continue
        inside = [path for path in source.rglob("*") if path.suffix.lower() in SUFFIXES and path.name[0] != "."]
        if not inside:
            raise InputError(f"{source}: holds no .npy, .npz or HDF5 files.")
        files += sorted(inside)
    return list(dict.fromkeys(files))


def files_of_one_key(files: list[Path], key: str | None) -> tuple[list[Path], str | None]:
    """The files to read and their key, where a video may have one .npy for each key, as NAME_rgb.npy and NAME_fps.npy.

    Without `key`, it is the only key of features that the files have, if all are named in that way.
    """
    if any(path.suffix.lower() != ".npy" for path in files):
        return files, key
    keys = _keys_in_names([path.stem for path in files])
    if not key and len(keys) > 1:
        raise InputError(f"{files[0].parent}: each video has several files ({some(keys)}). Choose one with --key.")
    if not key and keys and all(path.stem.endswith((*keys, *_KEYS_OF_TIMES)) for path in files):
        key = keys[0]
    if not key:
        return files, None
    chosen = [path for path in files if _without_key(path.stem, key) != path.stem]
    if not chosen and len(files) > 1:
        advice = f"Give --key {' or '.join(keys[:8])}." if keys else "Leave out --key."
        raise InputError(f"{files[0].parent}: holds no file such as NAME_{key}.npy. {advice}")
    return chosen or files, key


def _keys_in_names(stems: Sequence[str]) -> list[str]:
    """The keys of features with which these files' names end. A lone `_rgb` is none, since a video may be called so."""

    def videos_with(key: str) -> set[str]:
        return {video for stem in stems if (video := _without_key(stem, key)) != stem}

    timed_videos = set().union(*map(videos_with, _KEYS_OF_TIMES))
    keys = {key for key in _KEYS_OF_NETWORKS if videos_with(key)}
    for stem in stems:
        video, _, key = stem.rpartition("_")
        if video in timed_videos and key not in _KEYS_OF_TIMES:
            keys.add(key)
    if set.intersection(*map(videos_with, _KEYS_OF_STREAMS)):
        keys.update(_KEYS_OF_STREAMS)
    return sorted(keys)


def _without_key(stem: str, key: str | None) -> str:
    """The video's name in a file's name that ends in the key; any other name as it is."""
    return re.sub(rf"(?i)(?<=.)[-_.]{re.escape(key)}$", "", stem) if key else stem


@dataclass(frozen=True)
class _VideoArray:
    """A video's place in an open file. Its array is read only on request."""

    video: str
    load: Callable[[], Any]
    named: bool = False


def is_export(path: Path) -> bool:
    """Whether Reelcap exported this file."""
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path, "r", locking=False) as file:
        return EXPORTED_BY in file.attrs


def read_ids(path: Path, key: str | None = None, ids: Sequence[str] | None = None) -> list[str]:
    """The ids of the videos that `read_features` would give, without reading their features."""
    with _opened(path, key, ids) as videos:
        return [video.video for video in videos]


def read_features(path: Path, key: str | None = None, ids: Sequence[str] | None = None) -> Iterator[Published]:
    """A file's features, one video at a time.

    `key` picks among several arrays, and `ids` names the rows of one array of all videos.
    """
    with _opened(path, key, ids) as videos:
        for video in videos:
            yield Published(video.video, path, _as_features(video.load(), f"{path}: {video.video}"), video.named)


@contextmanager
def _opened(path: Path, key: str | None, ids: Sequence[str] | None) -> Iterator[Iterable[_VideoArray]]:
    """The videos in an HDF5, .npy or .npz file. Any failure to read it within the block becomes an `InputError`."""
    try:
        if h5py.is_hdf5(path):
            with h5py.File(path, "r", locking=False) as file:
                yield _hdf5_videos(path, file, key, ids)
            return
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            yield _npy_videos(path, loaded, key, ids)
        else:
            with loaded:
                yield _videos(path, loaded, key, ids)
    except (ValueError, EOFError, OSError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path}: not a whole NumPy or HDF5 file of numbers. Pickled files (.pkl, .pt, object arrays) can run "
            "code, and are never loaded; save their arrays with numpy.save."
        ) from error


def _npy_videos(path: Path, array: np.ndarray, key: str | None, ids: Sequence[str] | None) -> list[_VideoArray]:
    """The videos in a .npy file. One that is called NAME_KEY.npy is the video NAME."""
    video = _without_key(path.stem, key)
    if video != path.stem and ids is None:
        return [_VideoArray(video, lambda: array, named=True)]
    return _videos(path, {path.stem: array}, None, ids)


def _hdf5_videos(path: Path, file: h5py.File, key: str | None, ids: Sequence[str] | None) -> list[_VideoArray]:
    """The videos in an HDF5 file. In one that Reelcap exported, each dataset is a video and knows its id."""
    names: list[str] = []
    file.visit(names.append)
    items = {name: file[name] for name in names}
    arrays = {name: item for name, item in items.items() if isinstance(item, h5py.Dataset)}
    if EXPORTED_BY not in file.attrs or key or ids is not None:
        return _videos(path, arrays, key, ids)
    return [
        _VideoArray(array.attrs.get(EXPORTED_ID, name), partial(arrays.get, name), named=True)
        for name, array in arrays.items()
    ]


def _videos(path: Path, arrays: Mapping[str, Any], key: str | None, ids: Sequence[str] | None) -> list[_VideoArray]:
    """The videos among a file's named arrays: the rows of one array if there are ids, and else an array each."""
    # An array of real numbers is the features of a video that happens to have the name of a list of ids.
    id_lists = [name for name in arrays if name.lower() in _ID_LISTS and not _is_features(arrays[name])]
    if id_lists and not ids:
        ids = [id_.decode() if isinstance(id_, bytes) else str(id_) for id_ in arrays[id_lists[0]][:].tolist()]
    names = [name for name in arrays if name not in id_lists]
    leaves = sorted({name.rpartition("/")[2] for name in names})
    if key:
        names = [name for name in names if name.rpartition("/")[2] == key]
    if not names:
        raise InputError(f"{path}: holds no array{f' called {key}' if key else ''}. It has: {leaves[:8]}.")
    if ids is not None:
        if len(names) > 1:
            raise InputError(f"{path}: holds several arrays ({', '.join(leaves[:8])}). Choose one with --key.")
        return _rows_as_videos(path, arrays[names[0]], ids)
    has_a_group_a_video = len(leaves) < len(names) and all("/" in name for name in names)
    if has_a_group_a_video and not key and len(leaves) > 1:
        raise InputError(f"{path}: each video has several arrays ({', '.join(leaves[:8])}). Choose one with --key.")
    videos = []
    for name in names:
        group = name.rpartition("/")[0] or path.stem
        videos.append(_VideoArray(group if key or has_a_group_a_video else name, partial(arrays.__getitem__, name)))
    return videos


def _rows_as_videos(path: Path, array: Any, ids: Sequence[str]) -> list[_VideoArray]:
    """A video for each id and row. With a single id, an array of one or two dimensions is all that video's."""
    if len(ids) == 1 and array.ndim in (1, 2):
        return [_VideoArray(ids[0], lambda: array, named=True)]
    if array.ndim < 2 or len(array) != len(ids):
        raise InputError(f"{path}: an array of shape {array.shape} does not have a row for each of {len(ids)} ids.")
    return [_VideoArray(video, partial(array.__getitem__, row), named=True) for row, video in enumerate(ids)]


def _is_features(array: Any) -> bool:
    """Whether an array holds floats that cannot be a list of ids, by their shape or their fractions."""
    return array.dtype.kind == "f" and (array.ndim > 1 or bool((array[()] % 1).any()))


def _as_features(array: Any, where: str) -> np.ndarray:
    """Read one video's array as float32 (time, width), or refuse it."""
    shape = array.shape or ()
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
    if features.ndim == 2:
        return features
    return features.reshape(-1, sides[-1] if sides else 1)
