"""Listing, verifying and pruning the cached stages, with their records and logs, and the remembered captions."""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from reelcap.data.digests import file_digest
from reelcap.pipeline.storage.folders import LIBRARY, RECORDS, SEAL, STAGES, tensorboard_folders
from reelcap.pipeline.storage.in_use import unless_in_use
from reelcap.pipeline.storage.sealed import Stage
from reelcap.pipeline.storage.store_upkeep import ABANDONED_SECONDS, Removed


@dataclass(frozen=True)
class StoredStage:
    name: str
    finished: bool
    """An unfinished stage is running, or holds the checkpoint from which it will resume."""
    age_seconds: float
    size_bytes: int

    @property
    def kind(self) -> str:
        return self.name.rpartition("-")[0]


def list_stages(cache: Path) -> list[StoredStage]:
    found = []
    for stage in _stages(cache):
        with suppress(FileNotFoundError):  # a run renamed a file meanwhile
            found.append(_described(stage))
    return found


def verify_stages(cache: Path) -> list[Path]:
    """Read every finished stage in full. Returns the damaged ones, now removed for the next run to redo."""
    return [stage.folder for stage in _stages(cache) if _remove_if(stage, _damaged).files]


def prune_stages(cache: Path, older_than_seconds: float | None = None) -> Removed:
    """Remove abandoned stages, and finished ones of that age. A run's folder has its own copy of what it needs."""

    def unwanted(stage: Stage) -> bool:
        found = _described(stage)
        if older_than_seconds is not None and found.age_seconds >= older_than_seconds:
            return True
        return not found.finished and found.age_seconds > 7 * ABANDONED_SECONDS

    removed, spared = [], 0
    for stage in _stages(cache):
        with unless_in_use(stage.folder) as free, suppress(FileNotFoundError):
            if free:
                removed.append(_remove_if(stage, unwanted))
            else:
                spared += unwanted(stage)
    return Removed(sum(one.files for one in removed), sum(one.size_bytes for one in removed), spared)


def _stages(cache: Path) -> list[Stage]:
    return [Stage(folder) for folder in sorted((cache / STAGES).glob("*/"))]


def _described(stage: Stage) -> StoredStage:
    changed = max(path.stat().st_mtime for path in [stage.folder, *stage.folder.iterdir()])
    size = sum(path.stat().st_size for path in _files(stage))
    return StoredStage(stage.folder.name, (stage.folder / SEAL).exists(), time.time() - changed, size)


def _files(stage: Stage) -> list[Path]:
    cache, name = stage.folder.parents[1], stage.folder.name
    logs = (path for folder in tensorboard_folders(stage.folder, cache) for path in folder.rglob("*"))
    paths = [*stage.folder.rglob("*"), *logs, *(cache / RECORDS).glob(f"{name}-*")]
    return [path for path in paths if path.is_file()]


def _damaged(stage: Stage) -> bool:
    """Unlike a run, this does not trust the remembered digest of a file whose size and times are unchanged."""
    if not (stage.folder / SEAL).exists():
        return False
    seal = stage.seal()
    return not seal or any(file_digest(stage.folder / name) != digest for name, digest in seal[0].items())


def _remove_if(stage: Stage, unwanted: Callable[[Stage], bool]) -> Removed:
    """A stage that is being computed is left alone. Its empty lock file stays, since a run may be waiting on it."""
    with suppress(Timeout), stage.locked(timeout=0):
        if stage.folder.is_dir() and unwanted(stage):
            files = _files(stage)
            size = sum(path.stat().st_size for path in files)
            for path in files:
                path.unlink()
            for folder in (stage.folder, *tensorboard_folders(stage.folder, stage.folder.parents[1])):
                shutil.rmtree(folder, ignore_errors=True)
            return Removed(len(files), size)
    return Removed(0, 0)


def remembered_captions(cache: Path) -> tuple[int, int]:
    """How many videos' records there are, and their bytes."""
    sizes = [size for _, size, _ in _records(cache)]
    return len(sizes), sum(sizes)


def prune_captions(cache: Path, older_than_seconds: float | None) -> Removed:
    old = [] if older_than_seconds is None else [one for one in _records(cache) if one[2] >= older_than_seconds]
    for path, *_ in old:
        path.unlink(missing_ok=True)
    return Removed(len(old), sum(size for _, size, _ in old))


def _records(cache: Path) -> list[tuple[Path, int, float]]:
    """Each with its size and age."""
    found = []
    for path in (cache / LIBRARY).glob("*/*.json"):
        with suppress(FileNotFoundError):
            status = path.stat()
            found.append((path, status.st_size, time.time() - status.st_mtime))
    return found
