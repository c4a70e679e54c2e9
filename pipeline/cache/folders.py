"""Where features, weights and finished stages are kept."""

import os
from pathlib import Path

from platformdirs import user_cache_path, user_data_path


def cache_folder(given: str | Path | None = None) -> Path:
    """The folder given, else `REELCAP_CACHE`, else the user's cache folder; always absolute."""
    return Path(given or os.environ.get("REELCAP_CACHE") or user_cache_path("reelcap")).expanduser().resolve()


def runs_folder() -> Path:
    """Where runs go that were given no folder."""
    return Path(os.environ.get("REELCAP_RUNS") or user_data_path("reelcap") / "runs").expanduser().resolve()
