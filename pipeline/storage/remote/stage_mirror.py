"""The remote cache's copy of the finished stages.

A worker uploads a stage's files under a prefix of its own, and then creates the seal with the next number. Only one
worker can, and the others take its result. The highest seal counts, so `--redo` or a repair takes the next number.
"""

import json
import re
import shutil
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from reelcap.data.addresses import Address, RemoteFile
from reelcap.data.checksums import RECORD_ERRORS, parse_record, with_checksum
from reelcap.data.digests import file_digests
from reelcap.pipeline.log import log
from reelcap.pipeline.storage.folders import CHECKPOINT, SEAL, STAGES, TENSORBOARD, tensorboard_folders
from reelcap.pipeline.storage.remote import bucket
from reelcap.pipeline.storage.remote.scratch import scratch_folder
from reelcap.pipeline.storage.sealed import Stage

VERSION = 1


@dataclass(frozen=True)
class _Found:
    """What the bucket had of a stage when it was last looked at."""

    number: int
    """That of its highest seal, or 0 if it has none."""
    is_here: bool
    """Whether the local cache has that very result."""


class StageMirror:
    def __init__(self, address: Address, cache: Path) -> None:
        self._address = address
        self._cache = cache
        self._found: dict[Path, _Found] = {}

    def pull(self, stage: Stage) -> None:
        """Give the local cache the bucket's result of a stage, in place of its own, if the bucket has a whole one."""
        found = self._found.get(stage.folder)
        if found and found.is_here:
            return
        files = bucket.list_files(self._address / stage.folder.name).files
        number = _highest_seal(files)
        if found and found.number == number:  # there is still none, or still the damaged one
            return
        self._found[stage.folder] = _Found(number, is_here=bool(number) and self._take(stage, files, number))

    def outdate(self, stage: Stage) -> None:
        """For `--redo`: have the next result that is pushed take the place of the bucket's present one."""
        files = bucket.list_files(self._address / stage.folder.name).files
        self._found[stage.folder] = _Found(_highest_seal(files), is_here=False)

    def push(self, stage: Stage) -> None:
        """Upload a stage that was pulled or outdated before it ran. If another worker was first, take its result."""
        found = self._found[stage.folder]
        if found.is_here:
            return
        prefix = self._address / stage.folder.name
        attempt = uuid.uuid4().hex
        with stage.locked():
            if not stage.output():  # scores whose METEOR crashed serve only their own run
                return
            digests = self._digests(stage)
            bucket.each(lambda name: bucket.write(prefix / attempt / name, self._cache / name), digests)
        seal = json.dumps(with_checksum({"version": VERSION, "attempt": attempt, "files": digests}))
        if bucket.create(prefix / _seal_name(found.number + 1), seal.encode()):
            self._found[stage.folder] = _Found(found.number + 1, is_here=True)
            return
        with suppress(bucket.Unavailable):
            bucket.each(lambda name: bucket.remove(prefix / attempt / name), digests)
        self.pull(stage)

    def _take(self, stage: Stage, files: dict[str, RemoteFile], number: int) -> bool:
        """Put the result of this seal in the local cache. False, with a warning, if any of it is damaged."""
        address = files[_seal_name(number)].address
        try:
            seal = parse_record(bucket.read(address) or b"", Path(address), VERSION)
            digests = dict(seal["files"])
            if not all(_belongs_to(stage, name) for name in digests):
                raise ValueError("it names another stage's file")
            with stage.locked():
                if not (stage.output() and self._digests(stage) == digests):
                    self._install(stage, {name: files[f"{seal['attempt']}/{name}"] for name in digests}, digests)
                if not stage.output():
                    raise ValueError("its files are not those of their own seal")
        except (bucket.Missing, *RECORD_ERRORS):
            log.warning(f"{address}: it or its files are damaged, so a whole result takes its place.")
            return False
        return True

    def _install(self, stage: Stage, files: dict[str, RemoteFile], digests: dict[str, str]) -> None:
        """Download a stage's files, and only if all have their digests, put them in place of the local ones."""
        with scratch_folder(self._cache) as scratch:
            paths = {name: scratch / str(position) for position, name in enumerate(files)}
            if bucket.each(lambda name: bucket.download(files[name], paths[name]), digests) != list(digests.values()):
                raise ValueError("a digest does not match")
            for folder in (stage.folder, *tensorboard_folders(stage.folder, self._cache)):
                shutil.rmtree(folder, ignore_errors=True)
            for name, path in paths.items():
                (self._cache / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(path, self._cache / name)

    def _digests(self, stage: Stage) -> dict[str, str]:
        """The digest of each of a finished stage's files and logs, by its path in the cache."""
        folders = [stage.folder, *tensorboard_folders(stage.folder, self._cache)]
        names = {path: path.relative_to(self._cache).as_posix() for folder in folders for path in folder.iterdir()}
        paths = [path for path, name in names.items() if _belongs_to(stage, name)]
        return {names[path]: digest for path, digest in file_digests(paths, self._cache).items()}


def _belongs_to(stage: Stage, name: str) -> bool:
    """Whether a path in the cache is that of one of a stage's files or logs. A checkpoint, being a pickle, is not."""
    folders = rf"({STAGES}/|{TENSORBOARD}/[^/]*){re.escape(stage.folder.name)}"
    return bool(re.fullmatch(rf"{folders}/[^./][^/]*", name)) and not name.lower().endswith(f"/{CHECKPOINT}")


def _seal_name(number: int) -> str:
    return f"{number}-{SEAL}"


def _highest_seal(files: dict[str, RemoteFile]) -> int:
    seals = (re.fullmatch(rf"([1-9][0-9]*)-{re.escape(SEAL)}", name) for name in files)
    return max((int(seal[1]) for seal in seals if seal), default=0)
