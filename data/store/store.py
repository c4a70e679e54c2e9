"""The feature store: for each extractor identity, a folder of immutable shards and an index of them.

Each shard has an index entry of its own, so writers share no file and need no lock. An entry holds its shard's
size and change times; a shard whose entry is missing or stale is read in full, and indexed again or set aside.
"""

import hashlib
import json
import re
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from data.atomic import write_json, write_text
from data.digests import stamp
from data.errors import InputError
from data.store.shards import (
    FORMAT,
    DamagedShard,
    ShardContents,
    StoredVideo,
    check_shard,
    read_row,
    require_format,
    write_shard,
)

FOLDER = "features"
IDENTITY_FILE = "identity.json"
DAMAGED_SUFFIX = ".damaged"
SHARD_BYTES = 64 << 20
"""Writers start a new shard at about this size."""


@dataclass(frozen=True)
class Identity:
    """All that decides a stream's features, but for the video and the precision."""

    name: str
    steps: int
    weights: str
    """The weights' digest, or empty if there are none. For imported features, the digest of their files."""
    preprocessing: str
    version: int
    seeded: bool = False
    imported: bool = False

    @property
    def key(self) -> str:
        digest = hashlib.sha256(json.dumps(asdict(self), sort_keys=True).encode()).hexdigest()
        label = re.sub(r"[^A-Za-z0-9_.]+", "-", self.name)[-60:].strip("-.")
        return f"{label}-{self.steps}-{digest[:16]}"


def stored_identities(cache: Path) -> list[Identity]:
    identities = []
    for path in sorted((cache / FOLDER).glob(f"*/{IDENTITY_FILE}")):
        with suppress(FileNotFoundError, ValueError):  # a damaged one is written again with the next shard
            record = json.loads(path.read_bytes())
            require_format(record["format"], path)
            identities.append(Identity(**record["identity"]))
    return identities


class Store:
    """One identity's features by key (a video's digest, or its id if imported), as they stood when first asked."""

    def __init__(self, cache: Path, identity: Identity, since_ns: int = 0) -> None:
        """With `since_ns`, only shards written after that time are seen."""
        self.identity = identity
        self._since = f"{since_ns:016x}" if since_ns else ""
        self.folder = cache / FOLDER / identity.key

    @cached_property
    def shards(self) -> dict[Path, ShardContents]:
        paths = sorted(path for path in self.folder.glob("*.h5") if not self._since or path.name > self._since)
        found = {path: self._indexed(path) or self._reindex(path) for path in paths}
        return {path: contents for path, contents in found.items() if contents}

    @cached_property
    def places(self) -> dict[str, tuple[Path, int]]:
        """Each key's shard and row. The oldest copy wins, so a second writer never changes what is read."""
        newest_first = reversed(self.shards.items())
        return {key: (path, row) for path, contents in newest_first for row, key in enumerate(contents.keys)}

    @property
    def width(self) -> int:
        return next((contents.width for contents in self.shards.values()), 0)

    @property
    def precisions(self) -> list[str]:
        return sorted({contents.precision for contents in self.shards.values()})

    @property
    def soundless(self) -> set[str]:
        return {key for contents in self.shards.values() for key in contents.soundless}

    def __contains__(self, key: str) -> bool:
        return key in self.places

    def read(self, key: str) -> np.ndarray:
        path, row = self.places[key]
        try:
            return read_row(path, row)
        except DamagedShard:
            self._set_aside(path)
            raise
        except FileNotFoundError:
            raise InputError(f"{path}: removed while in use. Run again to redo the videos that it held.") from None

    def write(self, rows: Sequence[StoredVideo], precision: str) -> None:
        """Add one shard."""
        write_json(self.folder / IDENTITY_FILE, {"format": FORMAT, "identity": asdict(self.identity)})
        path = self.folder / f"{time.time_ns():016x}-{uuid.uuid4().hex[:8]}.h5"
        contents = write_shard(path, rows, precision)
        self._index(path, stamp(path), contents)
        self._forget()

    def verify(self) -> list[Path]:
        """Read every shard whatever the index says, and return the damaged ones, now set aside."""
        self._forget()
        return [path for path in sorted(self.folder.glob("*.h5")) if not self._reindex(path)]

    def _indexed(self, path: Path) -> ShardContents | None:
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            entry = json.loads(self._entry(path).read_bytes())
            require_format(entry["format"], path)
            if entry["stamp"] == stamp(path):
                return ShardContents(**entry["contents"])
        return None

    def _reindex(self, path: Path) -> ShardContents | None:
        try:
            before = stamp(path)
            contents = check_shard(path)
        except (DamagedShard, FileNotFoundError):
            self._set_aside(path)
            return None
        with suppress(OSError):  # a store that cannot be written to can still be read
            self._index(path, before, contents)
        return contents

    def _index(self, path: Path, stamped: list[int], contents: ShardContents) -> None:
        write_text(self._entry(path), json.dumps({"format": FORMAT, "stamp": stamped, "contents": asdict(contents)}))

    def _set_aside(self, path: Path) -> None:
        self._entry(path).unlink(missing_ok=True)
        with suppress(FileNotFoundError):  # another run got there first
            path.replace(path.with_suffix(DAMAGED_SUFFIX))

    def _entry(self, path: Path) -> Path:
        return self.folder / "index" / f"{path.stem}.json"

    def _forget(self) -> None:
        for view in ("shards", "places"):
            self.__dict__.pop(view, None)
