"""The Python programs of release b20428d's manual, with the changelog's upgrade steps, and no Prefect server."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support.checkpoints import write_seeded
from tests.support.user import user_environment

UPGRADE = {
    "from flows.main import": "from reelcap import",
    "from flows import tasks": "from reelcap.flows import tasks",
    "from flows.chains import streams_of": "from reelcap import streams_of",
    "from pipeline.load_settings import": "from reelcap import",
    "from pipeline.caption import Captioned, caption_videos": "from reelcap import Captioned, load",
    'caption_videos("runs/first", ': 'load("runs/first").results(',
}


@pytest.mark.slow
def test_the_programs_of_the_manual_still_work(released, tmp_path):
    write_seeded("resnet18.a1_in1k", released / "cache/weights/resnet18.a1_in1k")
    shutil.copy(released / "clips/clip11.mp4", released / "holiday.mp4")
    programs = (released / "programs.txt").read_text()
    for old, new in UPGRADE.items():
        programs = programs.replace(old, new)
    (released / "programs.txt").write_text(programs)
    environment = user_environment(tmp_path) | {"REELCAP_CACHE": str(released / "cache")}
    done = subprocess.run([sys.executable, "programs.txt"], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    cider, scores, caption = done.stdout.splitlines()  # the programs' three prints, and nothing of Reelcap's
    assert float(cider) >= 0
    assert re.match(r"\{'val': \{'BLEU-1'.*'test': .*'CIDEr'", scores)
    assert re.fullmatch(r"0\.0 [a-z' ]+ [\d.e-]+", caption)
    assert (released / "runs/by-hand/model/weights.safetensors").is_file()
