"""Write one stream of the store as a single HDF5 file, keyed by video id, for other code to read."""

import errno
import os
import shutil
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from urllib.parse import quote

import h5py

from reelcap.data.atomic import encoded, written_aside
from reelcap.data.captions.values import spelled
from reelcap.data.digests import hashed_files
from reelcap.data.errors import InputError
from reelcap.data.ids import counted_note
from reelcap.data.spans import Span
from reelcap.data.store.identity import Identity, stored_identities
from reelcap.data.store.published import EXPORTED_BY, EXPORTED_ID
from reelcap.data.store.store import Store
from reelcap.pipeline.features.plan import store_key
from reelcap.pipeline.log import log
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.storage.readings import video_readings

FORMAT = 1
GRID = "row k of N is centred on (k + 0.5) / N of the video's duration"
BYTES_A_DATASET = 4096  # generous, for HDF5's own records


@dataclass(frozen=True)
class Exported:
    """What an export wrote."""

    identity: Identity
    videos: int
    missing: list[str]
    """Videos whose features the store lacks."""


def export_features(
    name: str,
    steps: int | None,
    videos: Mapping[str, Path] | None,
    out: Path,
    cache: Path,
    overwrite: bool = False,
    spans: Mapping[str, Span] | None = None,
) -> Exported:
    """Write the stored features of these videos to the HDF5 file `out`.

    `name` is an extractor's, an import's, or a store key. Imported features need no `videos`.
    """
    if out.is_dir():
        raise InputError(f"{out}: a folder. Give --out a file name, such as features.h5.")
    if out.exists() and not overwrite:
        raise InputError(f"{out}: already exists. Give another --out, or --overwrite.")
    store = Store(cache, _named_identity(name, steps, cache))
    keys, digests = _keys_and_digests(store, videos, spans or {}, cache)
    stored = {video: key for video, key in keys.items() if key in store}
    if not stored:
        raise InputError(f"The store has no features of {name} for these videos. Run `reelcap extract` first.")

    renamed = _escaped_names(stored)
    for note in counted_note("Ids that HDF5 cannot have as names, written with % escapes", renamed):
        log.warning(note)
    with written_aside(out) as aside:
        _require_room(out, store, len(stored))
        soundless = store.soundless
        with h5py.File(aside, "w", locking=False) as file:
            file.attrs.update(store.identity.record(), format=FORMAT, grid=GRID, **{EXPORTED_BY: version("reelcap")})
            file.attrs.update(width=store.width, precision=", ".join(store.precisions))
            for video, key in stored.items():
                dataset = file.create_dataset(renamed.get(video, video), data=store.read(key))
                if video in renamed:
                    dataset.attrs[EXPORTED_ID] = spelled(video)
                if not store.identity.imported:
                    dataset.attrs.update(video_sha256=digests[video], has_sound=key not in soundless)
                if spans and video in spans:
                    start, end = spans[video]
                    dataset.attrs.update(start_seconds=start, end_seconds=end)
    return Exported(store.identity, len(stored), sorted(keys.keys() - stored.keys()))


def _require_room(out: Path, store: Store, videos: int) -> None:
    """Fail at once if the disk cannot hold so many videos' features, since HDF5 cannot recover from a failed write."""
    bytes_a_video = store.identity.steps * store.width * 4 + BYTES_A_DATASET
    if shutil.disk_usage(out.parent).free < videos * bytes_a_video:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(out))


def _escaped_names(videos: Collection[str]) -> dict[str, str]:
    """Other names for the ids that HDF5 cannot hold as they are.

    It reads a slash as a group, so it cannot hold `x/a` beside `x`, or `./a` beside `a`. Its names are UTF-8.
    """
    places = {video: PurePosixPath(video.lstrip("/")) for video in videos}
    ids_at = Counter(places.values())
    taken = {str(place) for place in places.values()}
    renamed = {}
    for video, place in places.items():
        is_second_spelling = ids_at[place] > 1 and str(place) != video
        is_inside_another = any(parent in ids_at for parent in place.parents)
        is_utf8 = encoded(video).decode() == video
        if is_second_spelling or is_inside_another or not is_utf8:
            name = quote(video, safe="", errors="surrogateescape")
            while name in taken:
                name += "%"
            taken.add(name)
            renamed[video] = name
    return renamed


def _named_identity(name: str, steps: int | None, cache: Path) -> Identity:
    """The one stored identity with this name or key, and with these steps if they are given."""
    stored = stored_identities(cache)
    named = [identity for identity in stored if name in (identity.name, identity.key)]
    matches = [identity for identity in named if steps in (None, identity.steps)]
    if len(matches) > 1:
        keys = ", ".join(identity.key for identity in matches)
        raise InputError(f"The store holds {name} in several forms. Give --steps, or one of these as the name: {keys}.")
    if not matches:
        asked = f"{name} at {steps} steps" if steps else name
        held = ", ".join(f"{identity.name} at {identity.steps} steps" for identity in stored) or "nothing"
        raise InputError(f"{cache}: no features called {asked}. It holds {held}.")
    return matches[0]


def _keys_and_digests(
    store: Store, videos: Mapping[str, Path] | None, spans: Mapping[str, Span], cache: Path
) -> tuple[dict[str, str], dict[str, str]]:
    """Each clip's key in the store, and its file's digest. A file that cannot be read has an empty key."""
    if store.identity.imported:
        return {video: video for video in sorted(store.places if videos is None else videos)}, {}
    if videos is None:
        raise InputError("Give --videos: the store knows videos by their content, and their files supply the ids.")
    by_path, _ = video_readings(hashed_files(dict.fromkeys(videos.values()), cache), cache, ExtractSettings())
    readings = {video: by_path[path] for video, path in videos.items() if path in by_path}
    keys = {video: store_key(reading.key, spans.get(video)) for video, reading in readings.items()}
    digests = {video: reading.file.digest for video, reading in readings.items()}
    return dict.fromkeys(videos, "") | keys, digests
