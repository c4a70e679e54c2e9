"""JSON records that carry their format's version and their own checksum, and the one reader of them.

With the checksum, a changed letter is noticed even where it leaves valid JSON.
"""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from reelcap.data.atomic import written_aside
from reelcap.data.errors import InputError

KEY = "checksum"
RECORD_ERRORS = (ValueError, KeyError, TypeError, AttributeError, IndexError)
"""What reading or using a damaged record may raise."""


def read_record(path: Path, newest: int) -> dict[str, Any]:
    """The record in a file, without its checksum. `newest` is the latest version of its format that can be read.

    A damaged record raises one of `RECORD_ERRORS`, and one of a later version `InputError`.
    """
    return parse_record(path.read_bytes(), path, newest)


def parse_record(text: bytes, path: Path, newest: int) -> dict[str, Any]:
    """The record in `text`, which is the file `path` or one line of it. It is checked as `read_record` says."""
    record = verified(json.loads(text))
    # The feature store calls it the format. A record with neither has its version in its folder's name.
    require_readable(record.get("version", record.get("format", newest)), newest, path)
    return record


def require_readable(version: int, newest: int, path: Path) -> None:
    """Refuse a file that a later release wrote, so that it is neither misread nor replaced."""
    if version > newest:
        raise InputError(f"{path}: written by a newer Reelcap (format {version}). Upgrade to use it.")


def verified(record: Mapping[str, Any]) -> dict[str, Any]:
    """The record without its checksum, which must match. One from before its format had any is taken as it is."""
    content = {name: value for name, value in record.items() if name != KEY}
    if KEY in record and record[KEY] != _checksum(content):
        raise ValueError("its checksum does not match")
    return content


def with_checksum(record: Mapping[str, Any]) -> dict[str, Any]:
    return {**record, KEY: _checksum(record)}


def write_if_possible(path: Path, record: Mapping[str, Any]) -> None:
    """Write a record with its checksum, and ignore a failure. It is for records that only save work."""
    with suppress(OSError), written_aside(path, durable=False) as aside:
        aside.write_text(json.dumps(with_checksum(record)))


def _checksum(record: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:16]
