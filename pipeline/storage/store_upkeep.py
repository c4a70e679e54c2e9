"""Listing, verifying and pruning the feature store."""

import shutil
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from reelcap.data.atomic import PARTIAL_SUFFIX
from reelcap.data.errors import InputError
from reelcap.data.store.damage import REFUSALS
from reelcap.data.store.identity import FILE, FOLDER, Identity, stored_identities
from reelcap.data.store.store import DAMAGED_SUFFIX, Store
from reelcap.data.video import filmstrips
from reelcap.pipeline.storage.in_use import unless_in_use

ABANDONED_SECONDS = 24 * 3600
"""Anything younger may belong to a run that is still at work."""


@dataclass(frozen=True)
class StoredStream:
    identity: Identity
    videos: int
    width: int
    precisions: list[str]
    shards: int
    damaged_shards: int
    size_bytes: int


@dataclass(frozen=True)
class Removed:
    files: int
    size_bytes: int
    spared: int = 0
    """Stages that stay because a running flow uses them."""


def list_store(cache: Path) -> list[StoredStream]:
    return [
        StoredStream(
            store.identity,
            len(store.places),
            store.width,
            store.precisions,
            len(store.shards),
            len(list(store.folder.glob(f"*{DAMAGED_SUFFIX}"))),
            sum(_sizes(store.folder)),
        )
        for store in _stores(cache)
    ]


def verify_store(cache: Path) -> list[Path]:
    """Test every checksum. Returns the damaged shards, now set aside for the next run to redo."""
    stores = _stores(cache)
    damaged_identities = set((cache / FOLDER).glob(f"*/{FILE}")) - {store.folder / FILE for store in stores}
    damaged_shards = [path for store in stores for path in store.verify()]
    return sorted(damaged_identities) + damaged_shards


def prune_store(cache: Path) -> Removed:
    """Remove damaged shards, what killed runs left, unused filmstrips and the list of refused files."""
    stores = _stores(cache)
    used = {key for store in stores for key in store.places}
    features = cache / FOLDER
    unfinished = [
        *cache.glob(f".import-*{PARTIAL_SUFFIX}"),
        *features.rglob(f"*{PARTIAL_SUFFIX}"),
        *(path for path in (cache / filmstrips.FOLDER).glob("*/*") if path.stem not in used),
    ]
    abandoned = []
    for path in unfinished:
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                abandoned.append(path)
    return _remove([*features.glob(f"*/*{DAMAGED_SUFFIX}"), *abandoned, *(cache / REFUSALS).glob("*.txt")])


def remove_features(cache: Path, name: str) -> Removed:
    """Remove the stream with this key, or all with this name."""
    stores = _stores(cache)
    folders = [store.folder for store in stores if name in (store.identity.name, store.identity.key)]
    if not folders:
        held = ", ".join(sorted({store.identity.name for store in stores})) or "nothing"
        raise InputError(f"{cache}: no features called {name}. It holds {held}.")
    with ExitStack() as stack:
        if not all(stack.enter_context(unless_in_use(folder)) for folder in folders):
            raise InputError(f"{name}: a running flow uses these features, so they stay. Try again when it has ended.")
        return _remove(folders)


def _stores(cache: Path) -> list[Store]:
    return [Store(cache, identity) for identity in stored_identities(cache)]


def _remove(paths: Iterable[Path]) -> Removed:
    """Remove these files and folders, and count the files that they held."""
    sizes = []
    for path in paths:
        sizes += _sizes(path)
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    return Removed(len(sizes), sum(sizes))


def _sizes(path: Path) -> list[int]:
    """The size of the file at `path`, or of each file under it."""
    sizes = []
    for file in [path, *path.rglob("*")]:
        with suppress(FileNotFoundError):  # a writer renamed it meanwhile
            if file.is_file():
                sizes.append(file.stat().st_size)
    return sizes
