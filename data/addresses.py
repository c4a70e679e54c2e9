"""Addresses such as s3://lab/videos, for the options that take one in place of a path."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from reelcap.data.errors import InputError
from reelcap.data.paths import local

_ADDRESS = re.compile(r"(?is)\s*(s3|gs|az|abfs|hf)://?(.*)")
"""One slash is enough, since `Path` turns s3://b into s3:/b."""


class Address(str):
    """The address of a file or folder in a bucket or on the Hugging Face hub. It has no slash at its end."""

    __slots__ = ()

    @property
    def scheme(self) -> str:
        return self.partition("://")[0]

    @property
    def name(self) -> str:
        return self.rpartition("/")[2]

    @property
    def parent(self) -> "Address":
        return Address(self.rpartition("/")[0])

    def __truediv__(self, name: str) -> "Address":
        return Address(f"{self}/{name}")


Location = Path | Address


@dataclass(frozen=True)
class RemoteFile:
    """A file at an address, as it was when it was listed."""

    address: Address
    size_bytes: int
    version: str
    """It changes whenever the file is replaced, as an ETag does. It is no digest."""


def is_address(value: object) -> bool:
    """Whether a value is an address of a kind that Reelcap reads."""
    return isinstance(value, str | os.PathLike) and bool(_ADDRESS.match(os.fsdecode(value)))


def location(value: str | Path, where: str = "") -> Location:
    """A user's path or address, checked. `where` names it in a refusal, which never repeats a password."""
    parts = _ADDRESS.match(os.fsdecode(value))
    if not parts:
        return Path(local(value, where))
    scheme = parts[1].lower()
    key = parts[2].rstrip("/")
    if ":" in key.partition("/")[0] or re.search(r"\?.*=", key):
        raise InputError(
            f"{where} {scheme}://...: give only the bucket and the path. Credentials and the endpoint come from the "
            "environment, such as AWS_ACCESS_KEY_ID and AWS_ENDPOINT_URL.".lstrip()
        )
    if not is_plain(key):
        raise InputError(f"{where} {value}: give {scheme}://BUCKET/PATH, with no empty part, `.` or `..`.".lstrip())
    return Address(f"{scheme}://{key}")


def checked_locations(values: Any, where: str = "") -> Any:
    """A path or address, several, or none, with each address checked. What is no address goes through `local`."""
    if is_address(values):
        return location(values, where)
    if isinstance(values, list | tuple) and any(map(is_address, values)):
        return [checked_locations(value, where) for value in values]
    return local(values, where)


def takes_addresses(annotation: Any) -> bool:
    """Whether a parameter's type has `Address` anywhere in it."""
    return annotation is Address or any(map(takes_addresses, get_args(annotation)))


def is_plain(name: str) -> bool:
    """Whether a key in a bucket can also be a path that stays inside its folder, and is read as it is written."""
    has_odd_part = any(part in ("", ".", "..") for part in name.split("/"))
    return not has_odd_part and "\0" not in name and "?versionId=" not in name
