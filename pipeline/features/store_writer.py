"""Collects finished videos into shards, and writes them often enough that a kill loses little."""

import time
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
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
    """Writes in a thread of its own, so that the networks never wait for the disk."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._held: list[tuple[str, Extracted]] = []
        self._held_bytes, self._oldest = 0, 0.0
        self._thread = ThreadPoolExecutor(1, "store-writer")
        self._writing: Future[None] | None = None

    def add(self, key: str, video: "Extracted") -> None:
        if not self._held:
            self._oldest = time.monotonic()
        self._held.append((key, video))
        self._held_bytes += max((features.nbytes for features in video.features.values()), default=0)

    def flush_if_due(self) -> None:
        if self._writing and self._writing.done():
            self._wait()
        if self._held and (self._held_bytes >= SHARD_BYTES or time.monotonic() - self._oldest >= FLUSH_SECONDS):
            self._flush()

    def close(self) -> None:
        with self._thread:
            self._flush()
            self._wait()

    def _flush(self) -> None:
        self._wait()
        self._writing = self._thread.submit(self._write, self._held)
        self._held, self._held_bytes = [], 0

    def _wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _write(self, videos: list[tuple[str, "Extracted"]]) -> None:
        """Shards come last, since a video that is in one counts as finished."""
        shards: dict[tuple[Identity, str], list[StoredVideo]] = defaultdict(list)
        for key, video in videos:
            if not (strip := filmstrip_path(self._cache, key)).exists():
                with written_aside(strip) as aside:
                    aside.write_bytes(video.filmstrip)
            if video.damaged_frames:
                record_damage(self._cache, key, video.damaged_frames)
            for identity, features in video.features.items():
                shards[identity, video.precisions[identity]].append(StoredVideo(key, features, video.has_sound))
        for (identity, precision), rows in shards.items():
            Store(self._cache, identity).write(rows, precision)
