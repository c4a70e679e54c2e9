"""The installed commands, and a new user's environment to run them in."""

import os
import shutil
import sys
from pathlib import Path

PROGRAMS = Path(sys.executable).parent
REELCAP, PREFECT = str(PROGRAMS / "reelcap"), str(PROGRAMS / "prefect")


def user_environment(folder):
    """A new user's, with all its files under `folder`, and no Java, which would take longer than all the rest."""
    for name in ("home", "tmp", "bin"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for program in ("sh", "bash", "cat", "uname"):
        if not (folder / "bin" / program).exists():
            (folder / "bin" / program).symlink_to(shutil.which(program))
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PREFECT", "XDG", "JAVA", "RAY"))}
    return kept | {
        "HOME": str(folder / "home"),
        "TMPDIR": str(folder / "tmp"),
        "PATH": f"{PROGRAMS}:{folder / 'bin'}",
        "REELCAP_CACHE": str(folder / "cache"),
        "REELCAP_RUNS": str(folder / "runs"),
        "OMP_NUM_THREADS": "1",
        "DO_NOT_TRACK": "1",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    }
