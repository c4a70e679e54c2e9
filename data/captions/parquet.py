"""A Parquet table's rows, as the JSON records that they would be saved as."""

import json
from datetime import timedelta
from pathlib import Path
from typing import Any

from reelcap.data.captions.caption_file import require_size
from reelcap.data.errors import InputError

FORM = "Parquet table"


def as_json(path: Path) -> str:
    """A Parquet table as JSON text, without its columns of bytes, such as the videos themselves."""
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise InputError(f"{path}: a Parquet table, which needs pyarrow. Install Reelcap's `parquet` extra.") from None
    try:
        with parquet.ParquetFile(path) as table:
            wanted = [position for position, column in enumerate(table.schema) if not _holds_bytes(column)]
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            require_size(
                path, sum(group.column(position).total_uncompressed_size for group in groups for position in wanted)
            )
            rows = table.read([table.schema.column(position).path for position in wanted]).to_pylist()
    except (OSError, ArrowException) as error:
        raise InputError(f"{path}: cannot be read as a Parquet table ({error}). Copy it again.") from None
    if not rows:
        raise InputError(f"{path}: the Parquet table is empty.")
    return json.dumps([{name: _plain(value) for name, value in row.items()} for row in rows], default=str)


def _holds_bytes(column: Any) -> bool:
    return column.physical_type == "BYTE_ARRAY" and column.logical_type.type == "NONE"


def _plain(value: object) -> object:
    """A cell as JSON can hold it: a duration as seconds, and a video of Hugging Face's datasets as its path."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value["path"] if isinstance(value, dict) and value.keys() == {"path"} else value
