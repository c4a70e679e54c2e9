"""Bring published features into the store, so that training needs no videos."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from data.atomic import PARTIAL_SUFFIX
from data.digests import file_digests
from data.errors import InputError
from data.ids import VIDEO_SUFFIXES
from data.store.identity import FOLDER, Identity, stored_identities
from data.store.published import Published, feature_files, read_features
from data.store.shards import StoredVideo
from data.store.store import SHARD_BYTES, Store
from data.video.grid import resample
from extractors.registry import SPECS

VERSION = 1
MAX_STEPS = 1000


@dataclass(frozen=True)
class Imported:
    identities: list[Identity]
    videos: int
    width: int


def import_features(
    sources: Sequence[Path],
    name: str,
    steps: Sequence[int],
    cache: Path,
    *,
    key: str | None = None,
    ids_file: Path | None = None,
    trim_padding: bool = False,
    overwrite: bool = False,
) -> Imported:
    """All or nothing: the store changes only once every file has been read."""
    _require_usable(name, steps)
    files, ids = feature_files(sources), _read_ids(ids_file) if ids_file else None
    digests = file_digests(files, cache)
    if unread := [path for path in files if path not in digests]:
        raise InputError(f"{unread[0]}: cannot be read. Check that it is a file, and that you have permission.")
    content = [sorted((path.name, digest) for path, digest in digests.items()), key, ids, trim_padding]
    digest = hashlib.sha256(json.dumps(content).encode()).hexdigest()
    method = "imported; rows averaged by overlap" + ("; trailing zero rows dropped" if trim_padding else "")
    identities = [Identity(name, count, digest, method, VERSION, imported=True) for count in dict.fromkeys(steps)]
    replaced = [old for old in stored_identities(cache) if old.imported and old.name == name and old.weights != digest]
    if replaced and not overwrite:
        raise InputError(f"Other features are already imported as {name}. Give another --name, or --overwrite.")

    with TemporaryDirectory(PARTIAL_SUFFIX, ".import-", cache) as staging:
        stores = [Store(Path(staging), identity) for identity in identities]
        for videos in _shardfuls(_consistent(files, key, ids), max(steps)):
            for store in stores:
                store.write([_row(video, store.identity.steps, trim_padding) for video in videos], "imported")
        result = Imported(identities, len(stores[0].places), stores[0].width)
        (cache / FOLDER).mkdir(exist_ok=True)
        for identity in [*replaced, *identities]:
            shutil.rmtree(Store(cache, identity).folder, ignore_errors=True)
        for store in stores:
            store.folder.rename(Store(cache, store.identity).folder)
    return result


def _require_usable(name: str, steps: Sequence[int]) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,59}", name):
        raise InputError(f"--name {name!r} cannot be used. Give up to 60 letters, digits, '-' and '_'.")
    if name in SPECS:
        raise InputError(f"--name {name} is one of Reelcap's own extractors. Give another, such as my-{name}.")
    if not steps or not all(1 <= count <= MAX_STEPS for count in steps):
        raise InputError(f"--steps must be from 1 to {MAX_STEPS}; got {list(steps)}.")


def _read_ids(path: Path) -> list[str]:
    try:
        return [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not a readable UTF-8 file with one video id a line ({error}).") from None


def _consistent(files: Sequence[Path], key: str | None, ids: Sequence[str] | None) -> Iterator[Published]:
    """Each video once, all of one width, under ids without a video file's extension."""
    seen: dict[str, Path] = {}
    first = None
    for path in files:
        for found in read_features(path, key, ids):
            stem, dot, suffix = found.video.rpartition(".")
            video = stem if stem and dot + suffix.lower() in VIDEO_SUFFIXES else found.video
            first = first or found
            if video in seen:
                raise InputError(
                    f"{path}: {video} is also in {seen[video]}. Import one kind of features at a time; "
                    "if each file is one video, name its array with --key."
                )
            if found.features.shape[1] != first.features.shape[1]:
                raise InputError(
                    f"{path}: {video} has shape {found.features.shape}, but {first.video} has "
                    f"{first.features.shape}. Every video must be (time, width), with one width."
                )
            seen[video] = path
            yield Published(video, path, found.features)


def _shardfuls(videos: Iterator[Published], steps: int) -> Iterator[list[Published]]:
    some, size = [], 0
    for video in videos:
        some.append(video)
        size += max(len(video.features), steps) * video.features[0].nbytes
        if size >= SHARD_BYTES:
            yield some
            some, size = [], 0
    if some:
        yield some


def _row(video: Published, steps: int, trim_padding: bool) -> StoredVideo:
    features = video.features
    if trim_padding and features.any():
        features = features[: np.flatnonzero(features.any(axis=1))[-1] + 1]
    return StoredVideo(video.video, resample(features, steps))
