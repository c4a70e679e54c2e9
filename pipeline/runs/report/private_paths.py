"""Pages are passed on, so they name files without saying where those lie on this machine."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

_START = re.compile(r"""(?:^|(?<=[\s"'“(=:]))/(?=[^\s/])""")


def without_absolute_paths(text: str) -> str:
    """The text with each absolute path cut to its last part, as in …/intro.mp4."""
    pieces = []
    done = 0
    for match in _START.finditer(text):
        start = match.start()
        if start < done:
            continue
        end = _end_of_folders(text, start)
        if end > start:
            pieces += [text[done:start], "…"]
            done = end
    return "".join([*pieces, text[done:]])


def relative_names(names: Iterable[str]) -> dict[str, str]:
    """The names of videos, with the absolute ones given from the folder that holds them all."""
    paths = {name: Path(name) for name in names}
    folders = [path.parent for path in paths.values() if path.is_absolute()]
    top = Path(os.path.commonpath(folders or [Path("/")]))
    return {name: f"…/{path.relative_to(top)}" if path.is_absolute() else name for name, path in paths.items()}


def _end_of_folders(text: str, start: int) -> int:
    """Where the last slash of the path at `start` is. A space ends the path, unless its folder exists."""
    end = start
    while (slash := text.find("/", end + 1)) > 0:
        has_space = any(map(str.isspace, text[end:slash]))
        if has_space and not os.path.isdir(text[start:slash]):  # noqa: PTH112, since Path raises for a long text
            break
        end = slash
    return end
