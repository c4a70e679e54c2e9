"""Which files of a folder are as Reelcap wrote them. No other is replaced, so a user's corrections are never lost."""

import hashlib
import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from data.atomic import writing, written_aside
from data.ids import counted_note

LEDGER, VERSION = ".reelcap-written.jsonl", 1
_ALWAYS_OURS = "captions.json"


class OwnFiles:
    """The ledger has a line for each content that a file was given. A line comes before its file, in case of a kill."""

    def __init__(self, folder: Path, overwrite: bool) -> None:
        self.folder, self._overwrite = folder, overwrite
        self._digests: dict[str, set[str]] = {}
        with suppress(FileNotFoundError):
            for line in (folder / LEDGER).read_bytes().splitlines():
                with suppress(ValueError, TypeError, KeyError):
                    entry = json.loads(line)
                    self._digests.setdefault(entry["file"], set()).add(entry["digest"])

    def may_replace(self, name: str) -> bool:
        path = self.folder / name
        if self._overwrite or not path.exists():
            return True
        if name not in self._digests:
            return name == _ALWAYS_OURS  # release b20428d kept no ledger
        return path.is_file() and _digest(path.read_bytes()) in self._digests[name]

    def write(self, name: str, content: bytes) -> bool:
        """False if the file is somebody's own, and was left as it is."""
        path, digest = self.folder / name, _digest(content)
        same = path.is_file() and path.read_bytes() == content
        if not same and not self.may_replace(name):
            return False
        if digest not in self._digests.setdefault(name, set()):
            self._digests[name].add(digest)
            self.folder.mkdir(parents=True, exist_ok=True)
            with writing(self.folder / LEDGER), (self.folder / LEDGER).open("a") as ledger:
                ledger.write("\n" + json.dumps({"version": VERSION, "file": name, "digest": digest}))
        if not same:
            with written_aside(path) as aside:
                aside.write_bytes(content)
        return True


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def kept_note(names: Collection[str]) -> list[str]:
    return counted_note("Kept, since Reelcap did not write them so", names, "--overwrite replaces them.")
