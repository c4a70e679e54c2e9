"""A stage's output: a folder in the cache, named for all that the stage reads, and sealed when it is whole."""

import hashlib
import json
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from filelock import FileLock

from reelcap.data.atomic import PARTIAL_SUFFIX, write_json, writing
from reelcap.data.changes import CHANGED, unchanged
from reelcap.data.checksums import RECORD_ERRORS, read_record, with_checksum
from reelcap.data.digests import file_digest, file_digests
from reelcap.data.errors import InputError
from reelcap.pipeline.devices.made import Made, devices_used, made_now
from reelcap.pipeline.storage.folders import CAPTIONS, CHECKPOINT, HISTORY, SCORES, SEAL, STAGES
from reelcap.pipeline.storage.in_use import in_use

SEAL_VERSION = 3


def digest_of(*values: object) -> str:
    """The SHA-256 digest of anything that is made of JSON's types and dataclasses."""
    return hashlib.sha256(json.dumps(values, default=asdict, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Output:
    """The files that a stage has finished, or a finished run's model in the same form."""

    folder: Path
    digest: str
    """The digest of the files' contents, so that a stage redone to the same result leaves later stages cached."""
    seconds: float
    files: tuple[Path, ...] = field(default=(), compare=False, repr=False)
    """For a finished run's model, which has no seal: the files that the digest is of, in order."""

    @property
    def history(self) -> list[dict[str, Any]]:
        """Each epoch's figures. Only a result of training has them."""
        return self._read(HISTORY, "train or step2")["epochs"]

    @property
    def captions(self) -> dict[str, dict[str, str]]:
        """By split, each clip's caption. Only a result of prediction has them."""
        splits = self._read(CAPTIONS, "predict")
        return {split: {clip: entry["caption"] for clip, entry in clips.items()} for split, clips in splits.items()}

    @property
    def scores(self) -> dict[str, dict[str, float]]:
        """By split, each metric times 100. Only a result of scoring has them."""
        return {split: scores["values"] for split, scores in self._read(SCORES, "score").items()}

    @property
    def made(self) -> Made:
        """How it was made: the seconds, and from version 3 of the seal also the device and the libraries."""
        with suppress(OSError, *RECORD_ERRORS):
            return {"seconds": self.seconds} | read_record(self.folder / SEAL, SEAL_VERSION)["made"]
        return {"seconds": self.seconds}

    def _read(self, name: str, task: str) -> dict:
        """Its JSON file of this name, which only a result of `task` has."""
        if not (self.folder / name).is_file():
            raise AttributeError(f"{self.folder} holds no {name}, which only a result of {task} has.")
        return read(self, name)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """For a block that reads the files. It is an error if they change meanwhile, as by another run's `--redo`.

        A stage's folder in the cache is also spared by pruning until the block ends.
        """
        # A finished run's model is handed on with 0 seconds, even if the user has named a folder of the cache.
        is_cached_stage = self.folder.parent.name == STAGES and self.seconds > 0
        if not is_cached_stage:
            with unchanged(self.files):
                if self.files and digest_of(list(map(file_digest, self.files))) != self.digest:
                    raise InputError(f"{self.folder}: {CHANGED}.")
                yield
            return
        with in_use(self.folder):
            yield
            now = Stage(self.folder).output()
            if not now or now.digest != self.digest:
                raise InputError(f"{self.folder}: redone or removed while this run was reading it. Run again.")


@dataclass(frozen=True)
class Seal:
    """The record that a stage has finished."""

    files: dict[str, str]
    """The digest of each of its files, by name."""
    seconds: float

    @property
    def digest(self) -> str:
        return digest_of(self.files)


@dataclass(frozen=True)
class Stage:
    """A piece of work, known by its folder in the cache, whether or not it has been done."""

    folder: Path
    version: int = field(default=0, compare=False)
    """The version in its key, if it was made by `of`."""
    earlier: tuple["Stage", ...] = ()
    """Stages with other keys that do the costly part of the same work, which then need not be done again."""

    @classmethod
    def of(cls, name: str, version: int, cache: Path, *reads: object) -> "Stage":
        """The stage whose key is its name and version, and all that it `reads`."""
        return cls(cache / STAGES / f"{name}-{digest_of(version, *reads)[:24]}", version)

    def output(self) -> Output | None:
        """Its output; None unless it has finished and its files are all still as it wrote them."""
        seal = self.seal()
        if not seal or self._digests() != seal.files:
            return None
        return Output(self.folder, seal.digest, seal.seconds)

    def seal(self) -> Seal | None:
        """Its seal; None if there is none, or a damaged one."""
        with suppress(FileNotFoundError, *RECORD_ERRORS):
            seal = read_record(self.folder / SEAL, SEAL_VERSION)
            return Seal(dict(seal["files"]), float(seal["seconds"]))
        return None

    def run(self, work: Callable[[Path], None]) -> Output:
        """Have `work` fill the folder, unless that is done. Another run of the same stage is waited for."""
        with self.locked():
            if done := self.output():
                return done
            self.folder.mkdir(exist_ok=True)
            for leftover in [self.folder / SEAL, *self.folder.glob(f".*{PARTIAL_SUFFIX}")]:
                leftover.unlink(missing_ok=True)
            start = time.monotonic()
            with writing(self.folder), devices_used() as devices:
                work(self.folder)
            files = self._digests()
            seconds = time.monotonic() - start
            seal = {"version": SEAL_VERSION, "files": files, "seconds": seconds, "made": made_now(devices, seconds)}
            write_json(self.folder / SEAL, with_checksum(seal))
            (self.folder / CHECKPOINT).unlink(missing_ok=True)
            return Output(self.folder, digest_of(files), seconds)

    def discard(self) -> None:
        """Remove the output and any checkpoint, so that the next run starts from nothing."""
        for stage in self.earlier:
            if stage.folder.exists():
                stage.discard()
        with self.locked():
            shutil.rmtree(self.folder, ignore_errors=True)

    @contextmanager
    def locked(self, timeout: float = -1) -> Iterator[None]:
        """Hold the stage's lock during the block. It is the kernel's, so it ends with its process however that ends."""
        with FileLock(self.folder.with_suffix(".lock"), timeout=timeout):
            yield

    def _digests(self) -> dict[str, str]:
        """The digest of each file of its output as it is now, by name."""
        files = [path for path in self.folder.glob("[!.]*") if path.name not in (SEAL, CHECKPOINT)]
        return {path.name: digest for path, digest in file_digests(files, self.folder.parents[1]).items()}


def read(output: Output, name: str) -> dict:
    """One of a stage's JSON files."""
    return json.loads((output.folder / name).read_bytes())


Redo = Literal["extract", "train", "step2", "predict", "score"]
"""`--redo STAGE`: that stage and those after it are run whatever the cache holds."""
ORDER: tuple[Redo, ...] = get_args(Redo)


def redoes(redo: Redo | None, stage: Redo) -> bool:
    """Whether `--redo` with the value `redo` has this stage run again."""
    return redo is not None and ORDER.index(redo) <= ORDER.index(stage)


def require_among(redo: Redo | None, *stages: Redo) -> None:
    """Refuse a `--redo` that names none of the stages that a flow has."""
    if redo and redo not in stages:
        raise InputError(f"--redo {redo}: that stage is no part of this work. Give {' or '.join(stages)}.")
