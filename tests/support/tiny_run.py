"""The smallest run that goes through every stage, and the command line to start it."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support.videos import write_video

PROGRAMS = Path(sys.executable).parent
REELCAP, PREFECT = str(PROGRAMS / "reelcap"), str(PROGRAMS / "prefect")
HOSTILE = "a <img src=x onerror=alert(1)> | ![x](y) **clip**"
SETTINGS = """
steps = 4
streams = { motion = "frame-difference", sound = "log-mel" }
extract = { group_size = 2, fixed_batches = true, device = "cpu" }
sbat = { width = 16, heads = 2, encoder_blocks = 1, decoder_blocks = 1, word_width = 16 }
train = { epochs = 8, batch_size = 4, learning_rate = 0.02 }
machine = { device = "cpu" }
"""


@dataclass(frozen=True)
class TinyRun:
    settings: Path
    videos: Path
    captions: Path

    def command(self, out, *options):
        given = ["run", self.settings, "--videos", self.videos, "--captions", self.captions, "--out", out, *options]
        return [REELCAP, *map(str, given)]


def write_tiny_run(folder):
    """Eight clips: four to train on, two to validate and two to test, of which one has markup in its caption."""
    rows = ["video,caption,split"]
    for number, split in enumerate(["train"] * 4 + ["val", "val", "test", "test"]):
        write_video(folder / "videos" / f"clip{number}.mp4", seconds=0.6, sound=True, seed=number)
        rows.append(f"clip{number},{HOSTILE if number == 7 else 'the bars count the time'},{split}")
    (folder / "captions.csv").write_text("\n".join(rows))
    (folder / "tiny.toml").write_text(SETTINGS)
    return TinyRun(folder / "tiny.toml", folder / "videos", folder / "captions.csv")


def user_environment(folder):
    """A new user's, with all its files under `folder`, and no Java, which would take longer than all the rest."""
    for name in ("home", "tmp", "bin"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for program in ("sh", "bash", "uname"):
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
