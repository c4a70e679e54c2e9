"""JSON records that carry their own checksum, so that a changed letter is noticed even where it leaves valid JSON."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from reelcap.data.atomic import written_aside

KEY = "checksum"
RECORD_ERRORS = (ValueError, KeyError, TypeError, AttributeError, IndexError)
"""What using a damaged record may raise."""


def with_checksum(record: Mapping[str, Any]) -> dict[str, Any]:
    return {**record, KEY: _checksum(record)}


def verified(record: Mapping[str, Any]) -> dict[str, Any]:
    """Without its checksum. A record from before its format had one is taken as it is."""
    rest = {name: value for name, value in record.items() if name != KEY}
    if KEY in record and record[KEY] != _checksum(rest):
        raise ValueError("its checksum does not match")
    return rest


def read_verified(path: Path) -> dict[str, Any]:
    return verified(json.loads(path.read_bytes()))


def write_if_possible(path: Path, record: Mapping[str, Any]) -> None:
    """For a record that only saves work, and so may be lost."""
    with suppress(OSError), written_aside(path, durable=False) as aside:
        aside.write_text(json.dumps(with_checksum(record)))


def _checksum(record: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:16]
