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
"""By identity and precision."""


class StoreWriter:
    """Writes in a thread of its own, so that the networks seldom wait for the disk."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._shards: Shards = defaultdict(list)
        self._filmstrips: dict[str, bytes] = {}
        self._oldest = 0.0
        self._thread = ThreadPoolExecutor(1, "store-writer")
        self._writing: deque[Future[None]] = deque()

    def add(self, key: str, video: "Extracted") -> None:
        if not self._shards:
            self._oldest = time.monotonic()
        self._filmstrips[key] = video.filmstrip
        if video.damaged_frames:
            record_damage(self._cache, key, video.damaged_frames)
        for identity, features in video.features.items():
            self._shards[identity, video.precisions[identity]].append(StoredVideo(key, features, video.has_sound))
        self._flush([kind for kind, rows in self._shards.items() if len(rows) * rows[0].features.nbytes >= SHARD_BYTES])

    def flush_if_due(self) -> None:
        if time.monotonic() - self._oldest >= FLUSH_SECONDS:
            self._flush(list(self._shards))
        while self._writing and (self._writing[0].done() or len(self._writing) > WAITING_WRITES):
            self._writing.popleft().result()

    def close(self) -> None:
        with self._thread:
            self._flush(list(self._shards))
        for write in self._writing:
            write.result()

    def _flush(self, kinds: list[tuple[Identity, str]]) -> None:
        if shards := {kind: self._shards.pop(kind) for kind in kinds}:
            filmstrips, self._filmstrips = self._filmstrips, {}
            self._writing.append(self._thread.submit(self._write, filmstrips, shards))

    def _write(self, filmstrips: dict[str, bytes], shards: Shards) -> None:
        for key, filmstrip in filmstrips.items():
            if not (strip := filmstrip_path(self._cache, key)).exists():
                with written_aside(strip) as aside:
                    aside.write_bytes(filmstrip)
        for (identity, precision), rows in shards.items():
            Store(self._cache, identity).write(rows, precision)
