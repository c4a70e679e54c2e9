"""Arguments that may be one value or several."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

OneOrMore = str | Path | Iterable[str | Path]


def listed(values: Any) -> list:
    """A bare string or path is a list of one, and not a list of its letters."""
    return [values] if isinstance(values, str | os.PathLike) else list(values)
