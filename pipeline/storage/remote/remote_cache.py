"""`--remote-cache`: a prefix of a bucket that mirrors the local cache, which stays the working copy."""

import os
import threading
import time
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from reelcap.data.addresses import Address, location
from reelcap.data.errors import InputError
from reelcap.data.store.identity import Identity
from reelcap.data.store.store import Store
from reelcap.pipeline.storage.remote import bucket
from reelcap.pipeline.storage.remote.feature_mirror import FeatureMirror
from reelcap.pipeline.storage.remote.stage_mirror import StageMirror

VARIABLE = "REELCAP_REMOTE_CACHE"
UPLOAD_SECONDS = 30.0
"""How often new features are sent during extraction. A worker that is lost takes only the later ones with it."""


class RemoteCache:
    """One run's connection to a remote cache. Making it refuses a bucket that cannot serve as one."""

    def __init__(self, address: Address, cache: Path) -> None:
        bucket.require_writable(address)
        self._cache = cache
        self.features = FeatureMirror(address / "v1/store", cache)
        self.stages = StageMirror(address / "v1/stages", cache)
        _require_conditional_writes(address / "v1/probe")

    @contextmanager
    def uploading(self, identities: Collection[Identity]) -> Iterator[None]:
        """During the block, send the features that these identities gain, every `UPLOAD_SECONDS`."""
        start_ns = time.time_ns()
        ended = threading.Event()

        def upload() -> None:
            while not ended.wait(UPLOAD_SECONDS):
                with suppress(bucket.BucketError):  # `push_features` tries again, and reports it
                    self.features.push_records()
                    for identity in identities:
                        store = Store(self._cache, identity, start_ns)
                        self.features.push(store, store.shards)

        thread = threading.Thread(target=upload, name="upload", daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
        thread.join()

    def push_features(self, keys: Mapping[Identity, Collection[str]]) -> None:
        """Send the shards that hold these keys of each identity, and all of an import, unless the bucket has them."""
        self.features.push_records()
        for identity, own_keys in keys.items():
            store = Store(self._cache, identity)
            shards = store.shards if identity.imported else {store.places[key][0] for key in own_keys if key in store}
            self.features.push(store, shards)


def remote_cache_address(given: str | Path | None) -> Address | None:
    """The address given, else that in `REELCAP_REMOTE_CACHE`, else None."""
    where = "--remote-cache" if given else VARIABLE
    value = given or os.environ.get(VARIABLE)
    if not value:
        return None
    address = location(value, where)
    if not isinstance(address, Address):
        raise InputError(f"{where} {value}: give an address such as s3://lab/cache. A shared folder is a --cache.")
    return address


def open_remote_cache(given: str | Path | None, cache: Path, extractors: Collection[str] = ()) -> RemoteCache | None:
    """The remote cache, if one is named, with its records of videos and of these extractors now in the local cache."""
    address = remote_cache_address(given)
    if not address:
        return None
    remote = RemoteCache(address, cache)
    remote.features.pull_records(extractors)
    return remote


def _require_conditional_writes(probe: Address) -> None:
    """Refuse a bucket that cannot be written to, or whose store lets a file be created twice."""
    bucket.write(probe, b"")
    if bucket.create(probe, uuid.uuid4().bytes):
        raise InputError(
            f"{probe.parent.parent}: this store ignores If-None-Match, so two workers' results could be mixed. "
            "Upgrade it, or leave out the remote cache."
        )
