"""Paths as users give them: one or several, and local. An address such as s3://b/x would become a folder `s3:`."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from reelcap.data.errors import InputError

_SCHEMES = (
    "s3[an]?|gs|gcs|az|abfss?|adl|wasbs?|oss|cos|r2|b2|swift|hf|hdfs|webhdfs|dbfs|lakefs"
    "|https?|s?ftps?|ssh|rsync|smb|nfs|davs?|rtsp|rtmp|file"
)
_ADDRESS = re.compile(rf"(?i)\s*(?:[a-z][a-z0-9+:-]*://|[\w.-]+@[\w.-]+:[/~]|(?:{_SCHEMES}):(?:/|$))")
"""`Path` turns s3://b into s3:/b. In that form only a known scheme tells an address from a folder such as `take:`."""


def local(paths: Any, where: str = "") -> Any:
    """Refuse an address among `paths`, which is a path, several or none. `where` names them in the refusal.

    They come back as they are, except that a name that `Path` would make look like an address, such as ./s3:/b, is
    made absolute.
    """
    if isinstance(paths, str | os.PathLike):
        text = os.fsdecode(paths)
        if _ADDRESS.match(text):
            raise InputError(f"{where} {text}: an address, where a local path is needed. {_remedy(text)}".lstrip())
        if ":" in text and _ADDRESS.match(str(Path(text))):
            return str(Path(text).absolute())
        return paths
    if isinstance(paths, Mapping) or not isinstance(paths, Iterable):
        return paths
    originals = list(paths)
    checked = [local(path, where) for path in originals]
    unchanged = all(new is old for new, old in zip(checked, originals, strict=True))
    used_up = isinstance(paths, Iterator)
    return paths if unchanged and not used_up else checked


def takes_paths(annotation: Any) -> bool:
    """Whether a parameter's type has `Path` anywhere in it."""
    return annotation is Path or any(map(takes_paths, get_args(annotation)))


def _remedy(address: str) -> str:
    """Advice for a user who gave an address for a path."""
    if address.lower().startswith("file:"):
        return "Give the path without file://."
    advice = (
        "Mount the storage (as with `rclone mount`) and give the mounted path, or use a local path and copy the files "
        "(as with `rclone copy` or `curl -O`). A bucket serves only where --help shows URL; a library stays local."
    )
    if "://" not in address:
        advice += " For a local folder of this name, give its full path."
    return advice


OneOrMore = str | Path | Iterable[str | Path]


def listed(values: Any) -> list:
    """`values` as a list. A bare string or path is a list of one, and not a list of its letters."""
    return [values] if isinstance(values, str | os.PathLike) else list(values)


def whole_path(path: Path) -> Path:
    """`path` made absolute, with no `..`. Links stay, since a library may be put together from them."""
    return Path(os.path.normpath(path.absolute()))
