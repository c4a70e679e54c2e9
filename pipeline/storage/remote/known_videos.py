"""What was learnt of each remote video when it was downloaded, so that later plans need not download it again."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from reelcap.data.addresses import RemoteFile
from reelcap.data.atomic import write_text
from reelcap.data.checksums import RECORD_ERRORS, read_record, with_checksum
from reelcap.data.digests import Hashed
from reelcap.data.spans import Span
from reelcap.data.store.store import new_name
from reelcap.pipeline.storage.readings import Reading, kinds_version, reading_of
from reelcap.pipeline.storage.sealed import digest_of

VERSION = 1
FOLDER = f"known-videos/v{VERSION}"
_UNKNOWN = "unknown-"


class KnownVideos:
    """The digest, kinds and length of remote videos, by address, size and version.

    Each writer adds records of its own, which never change. A lost or damaged one costs only another download.
    """

    def __init__(self, cache: Path) -> None:
        self._folder = cache / FOLDER
        self._kinds_version = kinds_version()
        self._videos: dict[str, dict[str, Any]] = {}
        for path in sorted(self._folder.glob("*.json")):
            with suppress(OSError, *RECORD_ERRORS):
                self._videos |= read_record(path, VERSION)["videos"]

    def __contains__(self, file: RemoteFile) -> bool:
        return self._name(file) in self._videos

    def reading(self, file: RemoteFile) -> Reading:
        """A video's reading. One that was never downloaded gets a key of its own, which no store has."""
        name = self._name(file)
        video = self._videos.get(name) or {"digest": _UNKNOWN + name, "kinds": []}
        return reading_of(Hashed(video["digest"], ()), {self._kinds_version: video["kinds"]}, self._kinds_version)

    def pictures(self, file: RemoteFile) -> Span | None:
        """When a video's pictures begin and end, if that has been measured."""
        times = self._videos.get(self._name(file), {}).get("pictures")
        return (times[0], times[1]) if times else None

    def add(self, readings: Mapping[RemoteFile, Reading], pictures: Mapping[RemoteFile, Span] | None = None) -> None:
        """Record what is new of these videos."""
        news = {}
        for file, reading in readings.items():
            times = (pictures or {}).get(file)
            if times or self.reading(file).key != reading.key:
                news[self._name(file)] = {"digest": reading.file.digest, "kinds": reading.kinds, "pictures": times}
        if news:
            record = with_checksum({"version": VERSION, "videos": news})
            write_text(self._folder / f"{new_name()}.json", json.dumps(record))
            self._videos |= news

    def _name(self, file: RemoteFile) -> str:
        """A video's name in the records. A release that knows other kinds has other names, and so looks again."""
        return digest_of(file.address, file.size_bytes, file.version, self._kinds_version)[:32]
