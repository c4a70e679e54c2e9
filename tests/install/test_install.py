"""Reelcap installed outside its checkout, beside a user's own `models/`, `data.py` and `flows/`."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.services import finished
from tests.support.user import user_environment

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
FOLDERS = ("flows", "pipeline", "extractors", "models", "data")
USERS_PLUGIN = """
import reelcap
from data import COLOUR
from flows.words import sentence
from models.net import Net


class Mine(reelcap.Backend):
    def caption(self, clips, n_best):
        return [sentence(COLOUR, Net.sees) for _ in clips]


MINE = reelcap.BackendSpec(name="mine", build=Mine)
"""


def install(source, folder):
    """A new environment that holds Reelcap alone, and borrows its dependencies from this one."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", source], check=True)
    [site] = folder.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))  # the .pth files there are not followed
    return site


def installed_files(site):
    """All but the package's metadata."""
    paths = (path.relative_to(site) for path in site.rglob("*") if path.is_file())
    return {path for path in paths if path.suffix not in (".pyc", ".pth") and ".dist-info" not in path.parts[0]}


def as_installed(files):
    """Where files of the checkout belong in site-packages."""
    files = [path for path in files if path.suffix != ".pyc" and not (ROOT / path).is_symlink()]
    return {path if path.parts[0] == "reelcap" else "reelcap" / path for path in files}


@pytest.fixture
def project(tmp_path):
    """A user's repository, with modules of the same names as Reelcap's folders."""
    files = {
        "data.py": "COLOUR = 'A red'",
        "models/net.py": "class Net:\n    sees = 'ball'",
        "flows/__init__.py": "",
        "flows/words.py": "def sentence(*words):\n    return ' '.join(words) + '.'",
        "plugin.py": USERS_PLUGIN,
    }
    for name, text in files.items():
        (tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "project" / name).write_text(text)
    return tmp_path / "project"


def test_a_git_url_installs_every_file_of_the_packages(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    site = install(f"git+{ROOT.as_uri()}", tmp_path / "venv")
    listing = ["git", "ls-tree", "-r", "--name-only", "HEAD", "reelcap", *FOLDERS]
    committed = subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()
    assert installed_files(site) == as_installed(map(Path, committed))
    assert "demo" in subprocess.check_output([tmp_path / "venv/bin/reelcap", "--help"], cwd=tmp_path, text=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source archive."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_reelcap_alone_and_a_plug_in_imports_the_users_modules(wheel, project, dataset, tmp_path):
    files = [path for folder in ("reelcap", *FOLDERS) for path in (ROOT / folder).rglob("*") if path.is_file()]
    site = install(wheel, tmp_path / "venv")
    assert installed_files(site) == as_installed(path.relative_to(ROOT) for path in files)
    options = ["--plugin", "plugin.py", "--model", "mine", "--json"]
    command = [tmp_path / "venv/bin/reelcap", "caption", dataset.videos / "clip00.mp4", *options]
    (row,) = json.loads(subprocess.check_output(command, cwd=project, env=user_environment(tmp_path)))
    assert row["caption"] == "A red ball."


def test_the_demo_runs_from_a_wheel_and_gets_motion_and_sound_right(wheel, project, tmp_path):
    install(wheel, tmp_path / "venv")
    environment = user_environment(tmp_path) | {
        "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
    }

    demo = subprocess.run(
        [tmp_path / "venv/bin/reelcap", "demo"], cwd=project, env=environment, capture_output=True, text=True
    )
    assert demo.returncode == 0, demo.stderr
    assert "Traceback" not in demo.stderr
    assert json.loads((project / "runs/demo/metrics.json").read_bytes())["test"]["BLEU-4"] >= 60
    references = (project / "runs/demo/clips/captions.csv").read_text().splitlines()
    predictions = json.loads((project / "runs/demo/predictions.json").read_bytes())
    # Every clip's captions name its direction and its sound, so a wrong guess at either adds a word that they lack.
    right = [
        set(p["caption"].split())
        <= set(" ".join(r for r in references if p["image_id"] in r).replace(",", " ").split())
        for p in predictions
    ]
    assert sum(right) >= 0.75 * len(right)


def test_the_example_tests_pass_from_a_wheel_offline_and_without_java(wheel, project, offline, environment, tmp_path):
    install(wheel, tmp_path / "venv")
    shutil.copy(ROOT / "examples/test_tasks.py", project)
    command = [*offline, tmp_path / "venv/bin/python", "-m", "pytest", "test_tasks.py"]
    assert "6 passed" in finished(command, environment | {"PATH": str(tmp_path / "venv/bin")}, project)
    example, guide = (ROOT / "examples/test_tasks.py").read_text(), (ROOT / "docs/guides/testing.md").read_text()
    shown = re.findall(r"(?s)\n(def test_.*?)```", guide)
    assert len(shown) == 2 and all(test in example for test in shown)
