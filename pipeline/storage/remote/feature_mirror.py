"""The remote cache's copy of the feature store, and of what is known of remote and refused videos.

All of it is written once, under names that no two writers share, so it needs no lock. A shard's index entry has the
digests of the shard and of its filmstrips. It is written after them, and nobody reads a shard that has none.
"""

import base64
import hashlib
import json
import re
from collections.abc import Collection, Iterable, Set
from contextlib import suppress
from pathlib import Path
from typing import Any

from reelcap.data.addresses import Address
from reelcap.data.atomic import written_aside
from reelcap.data.checksums import RECORD_ERRORS, read_record, with_checksum
from reelcap.data.digests import file_digest
from reelcap.data.errors import InputError
from reelcap.data.store import identity as identities
from reelcap.data.store.damage import REFUSALS, Refusals, record_damage, recorded_damage
from reelcap.data.store.identity import Identity, stored_identities
from reelcap.data.store.shards import DamagedShard, check_shard
from reelcap.data.store.store import Store
from reelcap.data.video.filmstrips import filmstrip_path
from reelcap.pipeline.log import log
from reelcap.pipeline.storage.remote import bucket, known_videos
from reelcap.pipeline.storage.remote.copies import local_copy

VERSION = 1
_RECORD = r"[\w-]+\.json"
_STORE_RECORDS = ("retired/", "made-")
"""How the names begin of the records in a store's folder that are mirrored as they are."""


class FeatureMirror:
    """The features at an address, as they stood when this was made, with what it has sent there since."""

    def __init__(self, address: Address, cache: Path) -> None:
        self.address = address
        self._cache = cache
        self._files = bucket.list_files(address).files
        self._present = set(self._files)
        self._entries: dict[str, dict[str, Any]] = {}
        """The index entries that have been read, by their name in the bucket. A damaged one is empty."""

    def pull_records(self, extractors: Collection[str]) -> None:
        """Get what planning starts from: the known and refused videos, and these extractors' identities."""
        self._pull_as_they_are(f"{known_videos.FOLDER}/")
        bucket.each(self._pull_refusal, self._names(f"{REFUSALS}/"))
        own = stored_identities(self._cache)
        imported_here = {identity.name: identity.weights for identity in own if identity.imported}
        names = [name for name in self._files if name.endswith(f"/{identities.FILE}")]
        for identity in filter(None, bucket.each(self._identity, names)):
            if identity.name not in extractors or identity in own:
                continue
            if identity.imported and imported_here.get(identity.name, identity.weights) != identity.weights:
                raise InputError(
                    f"{self.address}: has other features that were imported as {identity.name}, which other "
                    "machines use. Import yours under another name."
                )
            identity.save(Store(self._cache, identity).folder)

    def pull(self, store: Store, keys: Set[str] | None = None) -> None:
        """Download the shards that a store lacks and that hold any of these keys, or all of them without `keys`."""
        folder = self._name(store.folder)
        for start in _STORE_RECORDS:
            if self._pull_as_they_are(f"{folder}/{start}"):
                store.forget()
        absent = {}
        for name in self._names(f"{folder}/index/"):
            shard = store.folder / f"{Path(name).stem}.h5"
            if shard not in store.shards:
                absent[name] = shard
        unread = [name for name in absent if name not in self._entries]
        self._entries |= zip(unread, bucket.each(self._record, unread), strict=True)
        wanted = []
        for name, shard in absent.items():
            live_keys = set(self._entries[name].get("keys", ())) - store.retired_in(shard)
            if live_keys and (keys is None or not keys.isdisjoint(live_keys)):
                wanted.append(name)
        bucket.each(lambda name: self._pull_shard(name, absent[name]), wanted)
        if wanted:
            store.forget()

    def push(self, store: Store, shards: Iterable[Path]) -> None:
        """Upload those of a store's shards that the bucket lacks, with the records that say how to read them."""
        for start in _STORE_RECORDS:
            self._push_as_they_are(store.folder.glob(f"{start}*.json"))
        bucket.each(self._push_shard, [shard for shard in shards if self._entry_name(shard) not in self._present])
        self._push_as_they_are(store.folder.glob(identities.FILE))

    def push_records(self) -> None:
        """Upload what this cache knows of remote videos, and its refusals."""
        self._push_as_they_are((self._cache / known_videos.FOLDER).glob("*.json"))
        refusals = Refusals(self._cache)
        for path in (self._cache / REFUSALS).glob("*.txt"):
            name = self._name(path.with_suffix(".json"))
            if name not in self._present:
                self._write(name, _record_bytes({"reason": refusals.reason(path.stem)}))

    def _pull_shard(self, entry_name: str, shard: Path) -> None:
        """Download a shard and its filmstrips. If either is not as its entry says, the entry is taken out of use."""
        entry = self._entries[entry_name]
        try:
            with written_aside(shard) as aside:
                self._download(self._name(shard.with_suffix(".filmstrips")), aside, entry["filmstrips"])
                self._keep_filmstrips(json.loads(aside.read_bytes()))
                self._download(self._name(shard), aside, entry["shard"])
        except (bucket.Missing, *RECORD_ERRORS):
            self._entries[entry_name] = {}
            self._give_up(entry_name)

    def _download(self, name: str, path: Path, digest: str) -> None:
        if bucket.download(self._files[name], path) != digest:
            raise ValueError("its digest does not match")

    def _keep_filmstrips(self, clips: dict[str, dict[str, Any]]) -> None:
        """Put clips' filmstrips, and their counts of damaged frames, in the cache."""
        for key, clip in clips.items():
            path = filmstrip_path(self._cache, key)
            if not key.isalnum() or path.exists():
                continue
            if clip["damaged_frames"]:
                record_damage(self._cache, key, int(clip["damaged_frames"]))
            with written_aside(path, durable=False) as aside:
                aside.write_bytes(base64.b64decode(clip["jpeg"]))

    def _push_shard(self, shard: Path) -> None:
        """Upload a shard with its filmstrips, and then its entry. One that is damaged here is not passed on."""
        try:
            keys = check_shard(shard).keys
        except (DamagedShard, FileNotFoundError):
            return
        damage = recorded_damage(self._cache, keys)
        clips = {}
        for key in filter(str.isalnum, keys):
            with suppress(FileNotFoundError):
                jpeg = base64.b64encode(filmstrip_path(self._cache, key).read_bytes()).decode()
                clips[key] = {"jpeg": jpeg, "damaged_frames": damage.get(key, 0)}
        filmstrips = json.dumps(clips).encode()
        entry = {"keys": keys, "shard": file_digest(shard), "filmstrips": hashlib.sha256(filmstrips).hexdigest()}
        self._write(self._name(shard), shard)
        self._write(self._name(shard.with_suffix(".filmstrips")), filmstrips)
        self._write(self._entry_name(shard), _record_bytes(entry))

    def _pull_refusal(self, name: str) -> None:
        key = Path(name).stem
        if not (self._cache / name).with_suffix(".txt").exists() and (record := self._record(name)):
            Refusals(self._cache).add(key, record["reason"])

    def _identity(self, name: str) -> Identity | None:
        """The identity in a remote record; None if that is damaged."""
        with suppress(*RECORD_ERRORS):
            identity = Identity(**self._record(name, identities.FORMAT)["identity"])
            if name == f"{identities.FOLDER}/{identity.key}/{identities.FILE}":
                return identity
        return None

    def _record(self, name: str, newest: int = VERSION) -> dict[str, Any]:
        """A remote record's content. It is empty if the record is gone or damaged."""
        try:
            return read_record(local_copy(self._files[name], self._cache), newest)
        except bucket.Missing:
            return {}
        except RECORD_ERRORS:
            self._give_up(name)
            return {}

    def _give_up(self, name: str) -> None:
        """Remove a record that is damaged or leads to damage, so that any cache with a whole copy sends it again."""
        log.warning(f"{self.address / name}: it or its data is damaged, so what it stood for is made again.")
        self._present.discard(name)
        with suppress(bucket.Unavailable):
            bucket.remove(self.address / name)

    def _pull_as_they_are(self, start: str) -> bool:
        """Download the records whose names begin with `start`, and say whether any was new.

        They have checksums, which their readers test.
        """

        def pull(name: str) -> None:
            with written_aside(self._cache / name) as aside:
                bucket.download(self._files[name], aside)

        return bool(bucket.each(pull, [name for name in self._names(start) if not (self._cache / name).exists()]))

    def _push_as_they_are(self, paths: Iterable[Path]) -> None:
        new = [path for path in paths if self._name(path) not in self._present]
        bucket.each(lambda path: self._write(self._name(path), path), new)

    def _write(self, name: str, content: bytes | Path) -> None:
        bucket.write(self.address / name, content)
        self._present.add(name)

    def _names(self, start: str) -> list[str]:
        """The names of the listed records that begin with `start`, and lie in no deeper folder."""
        return [name for name in self._files if name.startswith(start) and re.fullmatch(_RECORD, name[len(start) :])]

    def _name(self, path: Path) -> str:
        """The name in the bucket of a file or folder of the cache."""
        return path.relative_to(self._cache).as_posix()

    def _entry_name(self, shard: Path) -> str:
        return self._name(shard.parent / "index" / f"{shard.stem}.json")


def _record_bytes(content: dict[str, Any]) -> bytes:
    return json.dumps(with_checksum({"version": VERSION, **content})).encode()
