"""Listing, verifying and pruning the cached stages, with their records and logs, and the remembered captions."""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from reelcap.data.digests import file_digest
from reelcap.data.errors import InputError
from reelcap.pipeline.log import log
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
        """Its name without the key, such as `train`."""
        return self.name.rpartition("-")[0]


@dataclass(frozen=True)
class _CaptionRecord:
    """The file of what is remembered of one video."""

    path: Path
    size_bytes: int
    age_seconds: float


def list_stages(cache: Path) -> list[StoredStage]:
    stages = []
    for stage in _stages(cache):
        with suppress(FileNotFoundError):  # a run renamed a file meanwhile
            stages.append(_described(stage))
    return stages


def verify_stages(cache: Path) -> list[Path]:
    """Read every finished stage in full. Returns the damaged ones, now removed for the next run to redo."""
    return [stage.folder for stage in _stages(cache) if _remove_if(stage, _damaged).files]


def prune_stages(cache: Path, older_than_seconds: float | None = None) -> Removed:
    """Remove abandoned stages, and finished ones of that age. A run's folder has its own copy of what it needs."""

    def unwanted(stage: Stage) -> bool:
        stored = _described(stage)
        if older_than_seconds is not None and stored.age_seconds >= older_than_seconds:
            return True
        return not stored.finished and stored.age_seconds > 7 * ABANDONED_SECONDS

    removals = []
    spared = 0
    for stage in _stages(cache):
        with unless_in_use(stage.folder) as free, suppress(FileNotFoundError):
            if free:
                removals.append(_remove_if(stage, unwanted))
            elif unwanted(stage):
                spared += 1
    return Removed(sum(part.files for part in removals), sum(part.size_bytes for part in removals), spared)


def _stages(cache: Path) -> list[Stage]:
    return [Stage(folder) for folder in sorted((cache / STAGES).glob("*/"))]


def _described(stage: Stage) -> StoredStage:
    changed = max(path.stat().st_mtime for path in [stage.folder, *stage.folder.iterdir()])
    size = sum(path.stat().st_size for path in _files(stage))
    return StoredStage(stage.folder.name, (stage.folder / SEAL).exists(), time.time() - changed, size)


def _files(stage: Stage) -> list[Path]:
    """All the files that belong to a stage: its output, its TensorBoard logs and Prefect's records of it."""
    cache = stage.folder.parents[1]
    logs = (path for folder in tensorboard_folders(stage.folder, cache) for path in folder.rglob("*"))
    paths = [*stage.folder.rglob("*"), *logs, *(cache / RECORDS).glob(f"{stage.folder.name}-*")]
    return [path for path in paths if path.is_file()]


def _damaged(stage: Stage) -> bool:
    """Whether a finished stage's files differ from its seal. They are read in full, whatever digest is remembered."""
    if not (stage.folder / SEAL).exists():
        return False
    try:
        seal = stage.seal()
    except InputError as newer:
        log.warning(f"{newer} It was not checked.")
        return False
    return not seal or any(file_digest(stage.folder / name) != digest for name, digest in seal.files.items())


def _remove_if(stage: Stage, unwanted: Callable[[Stage], bool]) -> Removed:
    """Remove a stage if it is unwanted and is not being computed.

    Its empty lock file stays, since a run may be waiting on it.
    """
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
    """How many records of videos' captions the cache holds, and their bytes."""
    records = _caption_records(cache)
    return len(records), sum(record.size_bytes for record in records)


def prune_captions(cache: Path, older_than_seconds: float | None) -> Removed:
    """Remove the remembered captions of that age; none if no age is given."""
    if older_than_seconds is None:
        return Removed(0, 0)
    old = [record for record in _caption_records(cache) if record.age_seconds >= older_than_seconds]
    for record in old:
        record.path.unlink(missing_ok=True)
    return Removed(len(old), sum(record.size_bytes for record in old))


def _caption_records(cache: Path) -> list[_CaptionRecord]:
    records = []
    for path in (cache / LIBRARY).glob("*/*.json*"):
        with suppress(FileNotFoundError):
            status = path.stat()
            records.append(_CaptionRecord(path, status.st_size, time.time() - status.st_mtime))
    return records
