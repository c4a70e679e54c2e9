"""Reelcap's other packages have common names, so a user's own module may be found in place of one."""

import sys
from importlib.util import find_spec
from pathlib import Path

PACKAGES = ("flows", "pipeline", "extractors", "models", "data")


def require_own_packages() -> None:
    """Without importing any of them, which would run the user's code."""
    root = Path(__file__).parents[1]
    for name in PACKAGES:
        found = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
        if found and (not found.origin or Path(found.origin).resolve() != (root / name / "__init__.py").resolve()):
            place = found.origin or next(iter(found.submodule_search_locations or [name]))
            raise ImportError(
                f"{place.removesuffix('/__init__.py')} hides Reelcap's own `{name}` package: rename it, or start "
                "Python from another folder."
            )
