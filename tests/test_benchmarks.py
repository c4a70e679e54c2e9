"""Every benchmark runs to its end at a tiny size. Nothing here looks at a time."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from reelcap.pipeline.needs import SEARCH_STREAM
from tests.support.checkpoints import write_tiny_siglip
from tests.support.seaweedfs import WEED

ROOT = Path(__file__).parents[1]
TINY = {
    "bucket": ("--videos {videos} --captions {captions} --preset {preset} --objects 30", 5),
    "caption_seconds": ("laptop-sbat --videos {videos} --cache {cache}", 1),
    "captioning": ("--batch-factor 0.25 --width 16 --videos 1 --pairs 1", 5),
    "ceiling": ("sbat-msvd both --videos {videos} --clips 3 --long-minutes 0.01 --pairs 1", 3),
    "commands": ("--videos {videos} --captions {captions} --preset {preset} --cache {cache} --repeats 1", 3),
    "estimates": ("{preset} --videos {videos} --captions {captions} --weights {cache}", 1),
    "extraction": ("tdam-msrvtt shared laptop --videos {loud} --laptop-videos {loud} --steps 1 --pairs 1", 3),
    "feeding": ("--videos 40 --pairs 1", 6),
    "library": ("--clips 400 --page-clips 400 --cache {cache} --set {siglip}", 3),
    "metrics": ("--videos 20", 2),
    "operators": ("tdam-msvd --set words.max_words=1", 1),
    "preset": ("{preset} --videos {videos} --captions {captions} --fill", 5),
    "pretrained": ("--checkpoint {smolvlm} --cache {cache} --clips 1 --pairs 1", 1),
    "scale": ("--stored 70 --minutes-4k 0 --minutes-long 0.1", 3),
    "scoring": ("--videos 32", 3),
    "seeking": ("--minutes 0.02 --steps 1 --pairs 1", 1),
    "server_start": ("--pairs 1", 1),
    "tiny": ("", 3),
    "untrained": ("--checkpoint {smolvlm} --clips 2 --pairs 1", 1),
}
"""Each one's arguments, and the fewest rows of figures that it then prints."""


def test_every_benchmark_is_listed_and_make_runs_only_those():
    programs = {path.stem for path in ROOT.glob("benchmarks/*.py") if "__main__" in path.read_text()}
    assert programs == set(TINY) >= set(re.findall(r"-m benchmarks\.(\w+)", (ROOT / "Makefile").read_text()))


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "most_operators"), [("sbat-msvd", 1900), ("tdam-msrvtt", 3100)])
def test_an_update_asks_little_of_a_gpu(preset, most_operators):
    from benchmarks.operators import count_update

    count = count_update(preset)
    assert count["cuda_graph"] and count["waits"] == 0
    assert 1000 < count["operators"] <= most_operators
    assert 5 < count["gigabytes"] <= 15


@pytest.mark.slow
@pytest.mark.parametrize("name", TINY)
def test_a_benchmark_prints_its_figures(name, dataset, smolvlm, no_java_path, tmp_path, monkeypatch):
    if name == "bucket" and not WEED:
        pytest.skip("needs SeaweedFS, which .ci/services installs")
    monkeypatch.setenv("PATH", no_java_path)
    (loud := tmp_path / "loud").mkdir()
    (loud / "a.mp4").symlink_to(dataset.videos / "clip01.mp4")
    (arguments, rows), places = TINY[name], vars(dataset) | {"smolvlm": smolvlm, "loud": loud, "cache": tmp_path}
    write_tiny_siglip(tmp_path / "siglip")
    places["siglip"] = f"extract.weights.{SEARCH_STREAM.name}={tmp_path / 'siglip'}"
    command = [sys.executable, "-m", f"benchmarks.{name}", *(word.format(**places) for word in arguments.split())]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert len(re.findall(r"(?m)^\|.*\| [\d.e-]+( s)? \|", result.stdout)) >= rows, result.stdout
