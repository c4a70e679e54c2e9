"""Reading stored features, with neither decoders nor networks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from reelcap.data.errors import InputError
from reelcap.data.store.identity import Identity
from reelcap.data.store.store import Store
from reelcap.data.video.filmstrips import filmstrip_path


@dataclass(frozen=True)
class Manifest:
    """What the store holds of one stream, for a dataset's videos."""

    identity: Identity
    width: int
    videos: dict[str, str]
    """Each stored video's key, by id."""
    editions: dict[str, str] = field(default_factory=dict)
    """For the videos that `--redo` has had extracted again, a name that tells their new features from the old."""
    damaged_frames: dict[str, int] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    """The digest of each clip's file, where that is not the clip's key."""
    precisions: tuple[str, ...] = ()
    """The precisions in which these videos' features were computed."""
    notes: list[str] = field(default_factory=list)
    """Remarks for the user on how the videos were read."""


class StoredFeatures(Mapping[str, np.ndarray]):
    """One stream's features by video id, each read from disk when asked for."""

    def __init__(self, store: Store, keys: dict[str, str]) -> None:
        self._store = store
        self._keys = keys

    def __getitem__(self, video: str) -> np.ndarray:
        return self.read(video)

    def read(self, video: str, out: np.ndarray | None = None) -> np.ndarray:
        """A video's features, in `out` if that is given."""
        if self._keys[video] not in self._store:
            raise InputError(f"{self._store.folder}: the features of {video} were damaged or removed. Run again.")
        return self._store.read(self._keys[video], out)

    def __contains__(self, video: object) -> bool:
        return video in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


def open_features(manifest: Manifest, cache: Path) -> StoredFeatures:
    """A manifest's features by video id, as float32 (steps, width)."""
    return StoredFeatures(Store(cache, manifest.identity), manifest.videos)


def filmstrip(key: str, cache: Path) -> bytes | None:
    """A JPEG of a few frames side by side; None for a video that was never decoded here."""
    path = filmstrip_path(cache, key)
    return path.read_bytes() if key.isalnum() and path.is_file() else None
