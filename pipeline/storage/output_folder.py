"""The guard on every folder that Reelcap writes for the user: one writer at a time, and nobody's work is lost.

A ledger in the folder says which files were written, and by which command. Any other file, and any that was edited
since, is replaced only with `--overwrite`.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path

from filelock import FileLock, Timeout

from reelcap.data.atomic import require_folder, write_text, writing, written_aside
from reelcap.data.checksums import RECORD_ERRORS, parse_record, read_record
from reelcap.data.digests import file_digest
from reelcap.data.errors import InputError
from reelcap.data.ids import counted_note

LEDGER = ".reelcap-written.jsonl"
LOCK = ".reelcap-run.lock"
RUN_MARKER = ".reelcap-run.json"
UPLOADS = ".reelcap-uploads"
"""In a run at an address: a folder with a numbered note of what each upload was to write."""
VERSION = 3
"""Version 2 added `command`, and the video that a file was made from. Version 3 leaves that to a library's record."""
RUN_MARKER_VERSION = 2
"""Version 2 says that the folder's ledger has the digests of the run's files."""
LOCK_SECONDS = 3.0
"""How long to wait for another writer: long enough for a command that only writes a page."""
_DIGEST_LENGTH = 24


@dataclass(frozen=True)
class Written:
    """One line of the ledger. Those of version 1, and of adopted files, have no command."""

    file: str
    digest: str
    command: str = ""


class OutputFolder:
    def __init__(self, path: Path, command: str, overwrite: bool, may_replace: Collection[str]) -> None:
        self.path = path.absolute()
        self.overwrite = overwrite
        self._command = command
        self._own_commands = {"", command, *may_replace}
        self._ledger: dict[str, list[Written]] = {}
        """By file, each content that Reelcap may replace. After a kill there can be several."""
        self._changed = False
        self.kept: dict[str, None] = {}
        """The files that `write_or_keep` left as they were."""
        with suppress(FileNotFoundError):
            for line in (path / LEDGER).read_bytes().splitlines():
                with suppress(*RECORD_ERRORS):  # a kill may have cut it short
                    fields = parse_record(line, path / LEDGER, VERSION)
                    written = Written(fields["file"], fields["digest"], fields.get("command", ""))
                    self._ledger.setdefault(written.file, []).append(written)
                    self._changed |= fields["version"] < VERSION

    @property
    def notes(self) -> list[str]:
        return counted_note("Kept, since they may hold your own work", self.kept, "--overwrite replaces them.")

    def files_under(self, path: Path) -> list[Path]:
        """The files of the ledger that are `path`, or lie under it."""
        files = (self.path / name for name in self._ledger if ".." not in Path(name).parts)
        return [file for file in files if file.is_relative_to(path.absolute())]

    def require_replaceable(self, paths: Iterable[Path]) -> None:
        """Refuse if any of these files must be kept. Call it before any long work."""
        for path in paths:
            if reason := self.reason_to_keep(path):
                raise InputError(f"{path}: {reason}. Move it, give another --out, or add --overwrite to replace it.")

    def write(self, path: Path, content: bytes | Path) -> None:
        """Write bytes, or copy a file, to `path`. If what is there must be kept, that is an error."""
        if not self.write_or_keep(path, content):
            self.require_replaceable([path])

    def write_or_keep(self, path: Path, content: bytes | Path) -> bool:
        """Write bytes, or copy a file, to `path`, unless what is there must be kept. False if that was kept."""
        line = Written(self._name(path), _digest(content), self._command)
        lines = self._ledger.get(line.file, [])
        is_there = _digest(path) == line.digest
        if not is_there and self.reason_to_keep(path):
            self.kept[line.file] = None
            return False
        if is_there and lines and lines[-1].command not in self._own_commands:
            return True  # it stays that command's
        if lines != [line]:
            self._record(line)  # before the file, in case of a kill
        if not is_there:
            with written_aside(path) as aside:
                if isinstance(content, bytes):
                    aside.write_bytes(content)
                else:
                    shutil.copyfile(content, aside)
        self._ledger[line.file] = [line]
        return True

    def remove(self, paths: Iterable[Path]) -> None:
        """Delete those of the files that Reelcap wrote and may replace, and the folders that this leaves empty."""
        for path in paths:
            name = self._name(path)
            if name in self._ledger and not self.reason_to_keep(path):
                path.unlink(missing_ok=True)
                del self._ledger[name]
                self._changed = True
                with suppress(OSError):
                    for folder in Path(name).parents[:-1]:
                        (self.path / folder).rmdir()

    def adopt(self, paths: Iterable[Path]) -> None:
        """Count these files as Reelcap's, as they are now, if the ledger does not have them."""
        for path in paths:
            if self._name(path) not in self._ledger and (digest := _digest(path)):
                self._record(Written(self._name(path), digest))

    def knows(self, path: Path) -> bool:
        """Whether Reelcap once wrote a file of this name."""
        return self._name(path) in self._ledger

    def is_recorded(self, path: Path) -> bool:
        """Whether the file is as Reelcap wrote or accepted it."""
        return _digest(path) in {line.digest for line in self._ledger.get(self._name(path), ())}

    def accept(self, path: Path, digest: str) -> None:
        """Let an edited file be replaced while it has this digest, since its changes have been taken in."""
        line = Written(self._name(path), digest[:_DIGEST_LENGTH], self._command)
        if line not in self._ledger.get(line.file, ()):
            self._record(line)

    def forget(self, path: Path) -> None:
        """Count a file as somebody else's from now on."""
        self._ledger.pop(self._name(path), None)
        self._changed = True

    def tidy_ledger(self) -> None:
        """Write the ledger again without the lines that later ones have outdated."""
        if self._changed:
            write_text(self.path / LEDGER, "".join(map(_as_line, chain(*self._ledger.values()))))

    def reason_to_keep(self, path: Path) -> str:
        """Why a file must not be replaced. Empty if it may be, or is not there."""
        if self.overwrite or not os.path.lexists(path):
            return ""
        if not (lines := self._ledger.get(self._name(path))):
            return "Reelcap has no record of writing it (if this folder is a copy, copy its hidden files too)"
        by_digest = {line.digest: line for line in lines}
        if not (line := by_digest.get(_digest(path))):
            return "is not as Reelcap wrote it, so it may hold your changes"
        return "" if line.command in self._own_commands else f"was written by `reelcap {line.command}`"

    def _record(self, line: Written) -> None:
        """Add a line to the ledger, in memory and on the disk."""
        self._ledger.setdefault(line.file, []).append(line)
        self._changed = True
        with writing(self.path / LEDGER), (self.path / LEDGER).open("a") as ledger:
            ledger.write(_as_line(line))

    def _name(self, path: Path) -> str:
        return path.absolute().relative_to(self.path).as_posix()


_held: ContextVar[OutputFolder | None] = ContextVar("output folder", default=None)


@contextmanager
def output_folder(
    path: Path, command: str, overwrite: bool = False, may_replace: Collection[str] = ()
) -> Iterator[OutputFolder]:
    """Hold a folder for `command`, which `may_replace` the files of these other commands too.

    Within the block, this folder or one inside it is the same guard. So a task can guard its own files, whether it is
    called by itself or by a flow.
    """
    if (held := _held.get()) and path.absolute().is_relative_to(held.path):
        yield held
        return
    require_folder(path)
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / LOCK, timeout=LOCK_SECONDS)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{path}: another run is writing there now. Wait for it, or give another folder.") from None
    try:
        folder = OutputFolder(path, command, overwrite, may_replace)
        _held.set(folder)
        yield folder
        folder.tidy_ledger()
    finally:
        _held.set(held)
        lock.release()


def unrecorded_outputs(path: Path) -> list[str]:
    """The names that a run's marker lists, if it is of version 1, whose releases recorded no digests."""
    with suppress(OSError, *RECORD_ERRORS):
        marker = read_record(path / RUN_MARKER, RUN_MARKER_VERSION)
        if marker["version"] == 1:
            return list(map(str, marker["outputs"]))
    return []


def _digest(content: bytes | Path) -> str:
    """The short digest of bytes or of a file. Empty for a file that cannot be read."""
    whole = hashlib.sha256(content).hexdigest() if isinstance(content, bytes) else file_digest(content)
    return (whole or "")[:_DIGEST_LENGTH]


def _as_line(written: Written) -> str:
    """A line of the ledger. Its line break comes first, so that it never joins a line that a kill cut short."""
    return "\n" + json.dumps({"version": VERSION, **asdict(written)})
