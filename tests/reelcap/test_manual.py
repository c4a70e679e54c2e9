"""The programs of docs/python.md, word for word."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.checkpoints import write_seeded
from tests.support.user import user_environment


@pytest.mark.slow
def test_the_programs_run(dataset, tmp_path):
    blocks = re.findall(r"(?s)```python\n(.*?)```", (Path(__file__).parents[2] / "docs" / "python.md").read_text())
    first = "import reelcap; reelcap.train('laptop-sbat', 'captions.csv', 'clips', 'runs/first', 'train.epochs=1')"
    shutil.copytree(dataset.videos, tmp_path / "clips")
    shutil.copy(dataset.captions, tmp_path)
    shutil.copy(dataset.videos / "clip11.mp4", tmp_path / "holiday.mp4")
    write_seeded("resnet18.a1_in1k", tmp_path / "cache/weights/resnet18.a1_in1k")
    command = [sys.executable, "-c", "\n".join([first, *blocks])]
    done = subprocess.run(command, cwd=tmp_path, env=user_environment(tmp_path), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    assert (len(lines), lines[0].split()[0], lines[12]) == (16, "clips/clip00.mp4", "(12, 512)")
    assert "Seeded random weights" in done.stderr
