"""Collects finished videos into shards, and writes them often enough that a kill loses little."""

import time
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from data.atomic import written_aside
from data.store.damage import record_damage
from data.store.identity import Identity
from data.store.shards import StoredVideo
from data.store.store import SHARD_BYTES, Store
from data.video.filmstrips import filmstrip_path

if TYPE_CHECKING:
    from pipeline.features.compute import Extracted

FLUSH_SECONDS = 30.0
"""With the wait for a full batch, this keeps a finished video under a minute from the disk."""


class StoreWriter:
    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._rows: dict[tuple[Identity, str], list[StoredVideo]] = defaultdict(list)
        self._oldest = 0.0

    def add(self, key: str, video: "Extracted") -> None:
        if not (strip := filmstrip_path(self._cache, key)).exists():
            with written_aside(strip) as aside:
                aside.write_bytes(video.filmstrip)
        if video.damaged_frames:
            record_damage(self._cache, key, video.damaged_frames)
        if not self._rows:
            self._oldest = time.monotonic()
        for identity, features in video.features.items():
            self._rows[identity, video.precisions[identity]].append(StoredVideo(key, features, video.has_sound))

    def flush_if_due(self) -> None:
        large = any(len(rows) * rows[0].features.nbytes >= SHARD_BYTES for rows in self._rows.values())
        if large or time.monotonic() - self._oldest >= FLUSH_SECONDS:
            self.close()

    def close(self) -> None:
        """Write all that is held. More may be added afterwards."""
        held, self._rows = self._rows, defaultdict(list)
        for (identity, precision), rows in held.items():
            Store(self._cache, identity).write(rows, precision)
