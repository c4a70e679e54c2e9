"""The local path that stands for an address while Reelcap works, and the way back for anything that a user reads."""

import re
from pathlib import Path

FOLDER = "remote"

_roots: set[str] = set()
"""The folders under which this process has placed addresses."""


def mirror_path(address: str, folder: Path) -> Path:
    """The path under `folder` that stands for an address, as in `folder/remote/s3/lab/videos`."""
    root = folder.absolute() / FOLDER
    _roots.add(str(root))
    scheme, _, key = address.partition("://")
    return root / scheme / key


def with_addresses(text: str) -> str:
    """`text` with an address in place of each path that stands for one."""
    for root in tuple(_roots):
        if root in text:
            text = re.sub(rf"{re.escape(root)}/(\w+)/", r"\1://", text)
    return text
