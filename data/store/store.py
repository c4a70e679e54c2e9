"""The feature store: for each extractor identity, a folder of immutable shards and an index of them.

Each shard has an index entry of its own, so writers share no file and need no lock. An entry holds its shard's
size and change times; a shard whose entry is missing or stale is read in full, and indexed again or set aside.
Features that are to be computed again are retired by a list, which is also written once and never changed.
"""

import json
import time
import uuid
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

import numpy as np

from reelcap.data.atomic import write_json, write_text
from reelcap.data.checksums import RECORD_ERRORS, read_record, with_checksum
from reelcap.data.digests import stamp
from reelcap.data.errors import InputError
from reelcap.data.store.identity import FOLDER, Identity
from reelcap.data.store.rows import ShardRows
from reelcap.data.store.shards import (
    FORMAT,
    DamagedShard,
    ShardContents,
    StoredVideo,
    check_shard,
    damaged,
    write_shard,
)

DAMAGED_SUFFIX = ".damaged"
SHARD_BYTES = 24 << 20
"""Writers start a new shard at about this size, up to which the allocator reuses the memory that it is built in."""


class Store:
    """One identity's features by key (see `store_key`; a video's id if imported), as they stood when first asked."""

    def __init__(self, cache: Path, identity: Identity, since_ns: int = 0) -> None:
        """Open an identity's folder in the cache. With `since_ns`, only shards written after that time are seen."""
        self.identity = identity
        self._since = f"{since_ns:016x}" if since_ns else ""
        self.folder = cache / FOLDER / identity.key
        self._rows: dict[Path, ShardRows] = {}

    @cached_property
    def shards(self) -> dict[Path, ShardContents]:
        """The contents of each shard that is whole, the oldest first."""
        paths = sorted(path for path in self.folder.glob("*.h5") if path.name > self._since)
        shards = {path: self._indexed(path) or self._reindex(path) for path in paths}
        return {path: contents for path, contents in shards.items() if contents}

    @cached_property
    def places(self) -> dict[str, tuple[Path, int]]:
        """Each key's shard and row. The oldest copy wins, so a second writer never changes what is read."""
        places = {}
        for path, contents in reversed(self.shards.items()):
            retired = self.retired_in(path)
            places.update({key: (path, row) for row, key in enumerate(contents.keys) if key not in retired})
        return places

    def retired_in(self, shard: Path) -> set[str]:
        """The keys whose features in this shard no longer count."""
        return {key for by_shard in self._retired.values() for key in by_shard.get(shard.name, ())}

    @cached_property
    def editions(self) -> dict[str, str]:
        """For each key that has been retired, a name that changes every time that it is."""
        editions = {}
        for list_name, by_shard in self._retired.items():
            for keys in by_shard.values():
                editions.update(dict.fromkeys(keys, list_name))
        return editions

    @cached_property
    def _retired(self) -> dict[str, dict[str, list[str]]]:
        """The lists of retired features by name, the oldest first. Each has every shard's keys that no longer count."""
        lists = {}
        for path in sorted((self.folder / "retired").glob("*.json")):
            try:
                lists[path.stem] = read_record(path, FORMAT)["keys"]
            except RECORD_ERRORS:  # it may have named any feature older than itself
                lists[path.stem] = {
                    shard.name: contents.keys for shard, contents in self.shards.items() if shard.stem < path.stem
                }
        return lists

    @property
    def width(self) -> int:
        """The features' width in the newest shard, or 0 if there is none."""
        return next((contents.width for contents in reversed(self.shards.values())), 0)

    @property
    def precisions(self) -> list[str]:
        return sorted({contents.precision for contents in self.shards.values()})

    @property
    def soundless(self) -> set[str]:
        """The keys of the videos that have no sound."""
        return {key for contents in self.shards.values() for key in contents.soundless}

    def __contains__(self, key: str) -> bool:
        return key in self.places

    def read(self, key: str, out: np.ndarray | None = None) -> np.ndarray:
        """A key's features as float32 (steps, width), in `out` if that is given. Several threads may read at once."""
        path, row = self.places[key]
        try:
            if path not in self._rows:
                self._rows[path] = ShardRows.of(path)
            out = np.empty(self._rows[path].shape, np.float32) if out is None else out
            self._rows[path].read_into(row, out)
            return out
        except DamagedShard:
            self._set_aside(path)
            raise
        except FileNotFoundError:
            if path.with_suffix(DAMAGED_SUFFIX).exists():  # another reader came upon the damage first
                raise damaged(path) from None
            raise InputError(f"{path}: removed while in use. Run again to redo the videos that it held.") from None

    def write(self, rows: Sequence[StoredVideo], precision: str) -> None:
        """Add one shard."""
        self.identity.save(self.folder)
        path = self.folder / f"{new_name()}.h5"
        contents = write_shard(path, rows, precision)
        self._index(path, stamp(path), contents)
        self.forget()

    def retire(self, keys: Set[str]) -> None:
        """Stop serving these keys' present features, so that the next ones written for them count."""
        held = {path.name: sorted(keys & set(contents.keys)) for path, contents in self.shards.items()}
        if any(held.values()):
            record = {"format": FORMAT, "keys": {shard: shard_keys for shard, shard_keys in held.items() if shard_keys}}
            write_json(self.folder / "retired" / f"{new_name()}.json", with_checksum(record))
            self.forget()

    def verify(self) -> list[Path]:
        """Read every shard whatever the index says, and return the damaged ones, now set aside."""
        self.forget()
        return [path for path in sorted(self.folder.glob("*.h5")) if not self._reindex(path)]

    def _indexed(self, path: Path) -> ShardContents | None:
        """A shard's contents from its index entry, or None if that is missing, damaged or stale."""
        with suppress(FileNotFoundError, *RECORD_ERRORS):
            entry = read_record(self._entry(path), FORMAT)
            if entry["stamp"] == stamp(path):
                return ShardContents(**entry["contents"])
        return None

    def _reindex(self, path: Path) -> ShardContents | None:
        """Read a whole shard and index it again. A damaged one is set aside, and gives None."""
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
        entry = with_checksum({"format": FORMAT, "stamp": stamped, "contents": asdict(contents)})
        write_text(self._entry(path), json.dumps(entry))

    def _set_aside(self, path: Path) -> None:
        self._entry(path).unlink(missing_ok=True)
        with suppress(FileNotFoundError):  # another run got there first
            path.replace(path.with_suffix(DAMAGED_SUFFIX))

    def _entry(self, path: Path) -> Path:
        return self.folder / "index" / f"{path.stem}.json"

    def forget(self) -> None:
        """Drop what was read from the folder, so that the next question reads it again."""
        for view in ("shards", "places", "editions", "_retired"):
            self.__dict__.pop(view, None)


def new_name() -> str:
    """A name for a file that is written once, such as a shard. Such names sort by age, and never collide."""
    return f"{time.time_ns():016x}-{uuid.uuid4().hex[:8]}"
