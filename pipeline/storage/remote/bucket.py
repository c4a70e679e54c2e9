"""Listing, reading and writing at an address, through fsspec. A fault that may pass is retried."""

import errno
import hashlib
import os
import re
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from reelcap.data.addresses import Address, RemoteFile, is_plain
from reelcap.data.atomic import writing
from reelcap.data.changes import CHANGED
from reelcap.data.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

TRANSFERS = 8
"""How many files travel at once."""
RETRY_SECONDS = (1.0, 4.0, 15.0)
"""The waits between attempts. Within each attempt, the store's own client retries for some seconds too."""
_BLOCK_BYTES = 16 << 20
_VERSION_FIELDS = ("ETag", "generation", "etag", "blob_id")
"""What S3, Google's store, Azure's and the Hugging Face hub call the version of a file."""
_TO_INSTALL = {"s3": "'.[s3]'", "gs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}
_LOCAL_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENAMETOOLONG)
_CREDENTIALS = {
    "s3": "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; for a store of your own, AWS_ENDPOINT_URL.",
    "hf": "For a private repository, set HF_TOKEN.",
}
_MISTAKES = {
    "bucket name": "no bucket can have this name. Give s3://BUCKET/PATH.",
    "endpoint": "the endpoint is not a URL. Set AWS_ENDPOINT_URL to one such as https://HOST:PORT.",
}
"""What to say of each thing that S3's client calls invalid. No retry can mend these."""


class BucketError(InputError):
    """A bucket cannot be reached or used."""


class Unavailable(BucketError):
    """One file or folder is missing, forbidden or replaced. The rest of its bucket may be well."""

    def __init__(self, address: str, reason: str) -> None:
        super().__init__(address, reason)
        self.reason = reason

    def __str__(self) -> str:
        return str(InputError(f"{self.args[0]}: {self.reason.rstrip('.')}."))


class Missing(Unavailable):
    """There is nothing at an address."""


@dataclass(frozen=True)
class RemoteFolder:
    """What one listing found at an address. Files are named by their path from there."""

    address: Address
    files: dict[str, RemoteFile]
    odd_names: list[str]
    """The keys that cannot be paths, such as those with `..`. They are never read."""


def list_files(address: Address, recursive: bool = True) -> RemoteFolder:
    """List the files under an address, without the empty ones by which some tools mark a folder."""
    store = _store(address)
    try:
        if recursive:
            entries = list(_tried(address, lambda: store.find(address, detail=True)).values())
        else:
            entries = _tried(address, lambda: store.ls(address, detail=True))
    except Missing:
        raise Missing(address, "no such bucket or repository. Check its name, and the endpoint") from None
    prefix = f"{store._strip_protocol(address)}/"
    by_name = {
        entry["name"].removeprefix(prefix): entry
        for entry in entries
        if entry["type"] == "file" and entry["name"].startswith(prefix) and not entry["name"].endswith("/")
    }
    folders = {name[:position] for name in by_name for position, letter in enumerate(name) if letter == "/"}
    names = [name for name, entry in by_name.items() if entry["size"] or name not in folders]
    files = {name: _described(address / name, by_name[name]) for name in names if is_plain(name)}
    return RemoteFolder(address, files, [name for name in names if name not in files])


def file_at(address: Address) -> RemoteFile | None:
    """The file at an address; None if there is a folder or nothing."""
    try:
        entry = _tried(address, lambda: _store(address).info(address))
    except Missing:
        return None
    return _described(address, entry) if entry["type"] == "file" else None


def download(file: RemoteFile, path: Path, tick: Callable[[], None] = lambda: None) -> str:
    """Copy the listed version of a file to `path`, and give its SHA-256 digest. `tick` is called after each block."""

    def attempt() -> str:
        digest = hashlib.sha256()
        # s3fs holds each read to the version that it opened. If that fails, the next attempt sees the new one.
        with _store(file.address).open(file.address, "rb", cache_type="none") as source:
            if _described(file.address, source.details) != file:
                raise Unavailable(file.address, CHANGED)
            target.seek(0)
            while block := source.read(_BLOCK_BYTES):
                target.write(block)
                digest.update(block)
                tick()
        if target.tell() != file.size_bytes:
            raise ConnectionError("the download was cut short")
        return digest.hexdigest()

    with writing(path), path.open("wb") as target:
        return _tried(file.address, attempt)


def read(address: Address) -> bytes | None:
    """A small file's content, or None if there is no such file."""
    try:
        return _tried(address, lambda: _store(address).cat_file(address))
    except Missing:
        return None


def write(address: Address, content: bytes | Path) -> None:
    """Upload bytes or a file, in place of whatever is there. Readers see all of it or none."""
    store = _store(address)
    if isinstance(content, bytes):
        _tried(address, lambda: store.pipe_file(address, content))
    else:
        _tried(address, lambda: store.put_file(str(content), address))


def create(address: Address, content: bytes) -> bool:
    """Write a small file unless there is one. Gives whether the file now has this content."""

    def attempt() -> bool:
        try:
            _store(address).pipe_file(address, content, mode="create")
        except OSError:
            # Stores refuse in different ways, and a request that is sent again may be refused for its own first try.
            present = read(address)
            if present is None:
                raise
            return present == content
        return True

    return _tried(address, attempt)


def remove(address: Address) -> None:
    _tried(address, lambda: _store(address).rm_file(address))


def each(transfer: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Call a function on each item, `TRANSFERS` at a time. The first error ends the rest."""
    with ThreadPoolExecutor(TRANSFERS, "transfer") as threads:
        return list(threads.map(transfer, items))


def require_writable(address: Address) -> None:
    """Refuse the Hugging Face hub for results, since it makes a commit of each file and cannot settle a race."""
    if address.scheme == "hf":
        raise InputError(f"{address}: Reelcap only reads from the hub. Write to a folder, and use `hf upload`.")


def _described(address: Address, entry: Mapping[str, Any]) -> RemoteFile:
    """A file's record, from what fsspec says of it."""
    versions = [str(entry[name]).strip('"') for name in _VERSION_FIELDS if entry.get(name)]
    if not versions:
        raise BucketError(f"{address}: its store gives no ETag, so a replaced file could not be told from the old.")
    return RemoteFile(address, entry["size"], versions[0])


def _tried(address: Address, request: Callable[[], R]) -> R:
    """Make a request about an address, again after each of `RETRY_SECONDS` if its fault may pass."""
    waits = list(RETRY_SECONDS)
    while True:
        try:
            return request()
        except InputError:
            raise
        except FileNotFoundError:
            raise Missing(address, "no such file. It may have been removed since it was listed") from None
        except PermissionError as error:
            raise Unavailable(address, f"access denied ({error}). {_credentials_advice(address)}") from None
        except Exception as error:  # each store's client has errors of its own
            if isinstance(error, OSError) and error.errno in _LOCAL_FAULTS and not error.__cause__:
                raise
            if re.search("Credentials|Profile|Token", type(error).__name__):
                raise BucketError(f"{address}: no usable credentials. {_credentials_advice(address)}") from None
            if mistake := re.search("Invalid (bucket name|endpoint)", str(error)):
                raise BucketError(f"{address}: {_MISTAKES[mistake[1]]}") from None
            if not waits:
                raise BucketError(
                    f"{address}: the store does not answer as it should ({str(error) or type(error).__name__}). "
                    "Run again when it does: what was finished is kept."
                ) from None
        time.sleep(waits.pop(0))


def _credentials_advice(address: Address) -> str:
    return _CREDENTIALS.get(address.scheme, "Credentials come from the environment.")


def _store(address: Address) -> Any:
    """The fsspec file system of an address, for the credentials and endpoint that the environment has now."""
    variables = tuple((name, os.environ[name]) for name in os.environ if name.startswith("AWS_"))
    try:
        return _file_system(address.scheme, variables)
    except ImportError:
        package = _TO_INSTALL[address.scheme]
        raise BucketError(
            f"{address}: needs another package. In Reelcap's checkout, run: pip install {package}"
        ) from None


@lru_cache(maxsize=8)
def _file_system(scheme: str, variables: tuple[tuple[str, str], ...]) -> Any:
    """One file system for all threads, which remembers no listing. `variables` only tell one from another."""
    import fsspec

    return fsspec.filesystem(scheme, use_listings_cache=False, skip_instance_cache=True)
