"""A model's folder is passed on, so it has a placeholder for each path on the machine that trained it.

The run's own config.toml, one folder up, has the paths. While the model lies there, they are put back as it is read.
"""

import re
import tomllib
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from reelcap.pipeline.settings.keys import flatten, has_rule
from reelcap.pipeline.settings.rules import Rule

_ABSOLUTE_PATH = re.compile(r"^(?:[\w-]+:)*(/[^/].*)")
"""A path, bare or as in hf:/PATH. The two slashes of an address do not match."""


def placeholders(tables: Mapping[str, Any]) -> dict[str, str]:
    """A placeholder for each absolute path in these settings: its last part, and a hash that tells it from others."""
    paths = []
    for key, value in flatten(tables):
        if key.startswith("streams.") or key.endswith(".checkpoint") or has_rule(key, Rule.PATH):
            paths += _ABSOLUTE_PATH.findall(str(value))
    return {path: f".../{Path(path).name}-{zlib.crc32(path.encode()):08x}" for path in paths}


def paths_of(model: Path) -> dict[str, str]:
    """The path that each placeholder in the folder `model` is for. There are none once it has left its run."""
    run_config = model.absolute().parent / "config.toml"
    with suppress(OSError, ValueError):
        tables = tomllib.loads(run_config.read_text("utf-8"))
        return {placeholder: path for path, placeholder in placeholders(tables).items()}
    return {}


def replaced(value: Any, names: Mapping[str, str]) -> Any:
    """A copy of nested lists and tables in which each key of `names`, bare or as in hf:NAME, has become its value."""
    if isinstance(value, dict):
        return {replaced(key, names): replaced(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [replaced(item, names) for item in value]
    if isinstance(value, str):
        for old, new in names.items():
            if value == old or value.endswith(f":{old}"):
                return value.removesuffix(old) + new
    return value
