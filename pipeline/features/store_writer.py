"""Collects finished videos into shards, and writes them often enough that a kill loses little."""

import time
from collections import defaultdict, deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from reelcap.data.atomic import written_aside
from reelcap.data.store.damage import record_damage
from reelcap.data.store.identity import Identity
from reelcap.data.store.shards import StoredVideo
from reelcap.data.store.store import SHARD_BYTES, Store
from reelcap.data.video.filmstrips import filmstrip_path

if TYPE_CHECKING:
    from reelcap.pipeline.features.compute import Extracted

FLUSH_SECONDS = 30.0
"""With the wait for a full batch, this keeps a finished video under a minute from the disk."""
WAITING_WRITES = 4
Shards = dict[tuple[Identity, str], list[StoredVideo]]
"""The rows of the shards that are being filled, by identity and precision."""


class StoreWriter:
    """Writes features to their stores in a thread of its own, so that the networks seldom wait for the disk."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._shards: Shards = defaultdict(list)
        self._filmstrips: dict[str, bytes] = {}
        self._oldest = 0.0
        self._thread = ThreadPoolExecutor(1, "store-writer")
        self._writing: deque[Future[None]] = deque()

    def add(self, key: str, video: "Extracted") -> None:
        """Take a clip's features and filmstrip, and start writing any shard that they fill."""
        if not self._shards:
            self._oldest = time.monotonic()
        self._filmstrips[key] = video.filmstrip
        if video.damaged_frames:
            record_damage(self._cache, key, video.damaged_frames)
        for identity, features in video.features.items():
            self._shards[identity, video.precisions[identity]].append(StoredVideo(key, features, video.has_sound))
        full = [kind for kind, rows in self._shards.items() if len(rows) * rows[0].features.nbytes >= SHARD_BYTES]
        self._flush(full)

    def flush_if_due(self) -> None:
        """Start writing what has waited too long, and wait if the disk has fallen behind."""
        if time.monotonic() - self._oldest >= FLUSH_SECONDS:
            self._flush(list(self._shards))
        while self._writing and (self._writing[0].done() or len(self._writing) > WAITING_WRITES):
            self._writing.popleft().result()

    def close(self) -> None:
        """Write all that is left, and raise the error of any write that failed."""
        with self._thread:
            self._flush(list(self._shards))
        for write in self._writing:
            write.result()

    def _flush(self, kinds: list[tuple[Identity, str]]) -> None:
        """Start writing these shards, and before them all the filmstrips so far."""
        if not kinds:
            return
        shards = {kind: self._shards.pop(kind) for kind in kinds}
        self._writing.append(self._thread.submit(self._write, self._filmstrips, shards))
        self._filmstrips = {}

    def _write(self, filmstrips: dict[str, bytes], shards: Shards) -> None:
        for key, filmstrip in filmstrips.items():
            path = filmstrip_path(self._cache, key)
            if not path.exists():
                with written_aside(path) as aside:
                    aside.write_bytes(filmstrip)
        for (identity, precision), rows in shards.items():
            Store(self._cache, identity).write(rows, precision)
