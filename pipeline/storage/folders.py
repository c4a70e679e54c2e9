"""Where features, weights and finished stages are kept, and the names of what a cache folder holds."""

import os
from pathlib import Path

from platformdirs import user_cache_path, user_data_path

from reelcap.data.paths import local

STAGES = "stages"
WEIGHTS_FOLDER = "weights"
LIBRARY = "captions"
"""What `caption` remembers of each video."""
RECORDS = "records"
"""Prefect's cache records."""
IN_USE = "in-use"
"""Empty files, on which running flows hold locks."""
TENSORBOARD = "tensorboard"
"""The folder of TensorBoard's logs, in the cache and in a run's folder alike."""

SEAL = "stage.json"
CHECKPOINT = "checkpoint.pt"
"""What an unfinished stage may leave for the next attempt."""
ATTEMPT = ".attempt"
"""Tells Prefect's record of this output from those of earlier ones in the same folder."""
HISTORY = "history.json"
CAPTIONS = "captions.json"
SCORES = "scores.json"
BASELINES = "baselines.json"
COPIES = "copies.json"
OWN_WEIGHTS = "step2-weights.safetensors"
"""Step 2's own weights, in a stage whose model went back to step 1's. It is no part of that model."""


def cache_folder(given: str | Path | None = None) -> Path:
    """The folder given, else `REELCAP_CACHE`, else the user's cache folder; always absolute."""
    folder = local(given, "cache") or local(os.environ.get("REELCAP_CACHE"), "REELCAP_CACHE")
    return Path(folder or user_cache_path("reelcap")).expanduser().resolve()


def tensorboard_folders(stage: Path, cache: Path) -> list[Path]:
    """The folders of TensorBoard's logs for the stage in the folder `stage`. Their names end with the stage's."""
    return sorted((cache / TENSORBOARD).glob(f"*{stage.name}/"))


def runs_folder() -> Path:
    """Where runs go that were given no folder."""
    folder = local(os.environ.get("REELCAP_RUNS"), "REELCAP_RUNS")
    return Path(folder or user_data_path("reelcap") / "runs").expanduser().resolve()
