"""Where features, weights and finished stages are kept."""

import os
from pathlib import Path

from platformdirs import user_cache_path, user_data_path

from data.addresses import local


def cache_folder(given: str | Path | None = None) -> Path:
    """The folder given, else `REELCAP_CACHE`, else the user's cache folder; always absolute."""
    folder = local(given, "cache") or local(os.environ.get("REELCAP_CACHE"), "REELCAP_CACHE")
    return Path(folder or user_cache_path("reelcap")).expanduser().resolve()


def runs_folder() -> Path:
    """Where runs go that were given no folder."""
    folder = local(os.environ.get("REELCAP_RUNS"), "REELCAP_RUNS")
    return Path(folder or user_data_path("reelcap") / "runs").expanduser().resolve()
