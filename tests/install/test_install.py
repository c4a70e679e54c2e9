"""Reelcap installed outside its checkout, beside a user's own `models.py` and `data/`."""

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
PACKAGES = ("reelcap", "flows", "pipeline", "extractors", "models", "data")


def install(source, folder):
    """A new environment that holds Reelcap alone, and borrows its dependencies from this one."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", source], check=True)
    [site] = folder.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))  # the .pth files there are not followed
    return site


def files_of(root):
    paths = (path for package in PACKAGES for path in (root / package).rglob("*"))
    return {path.relative_to(root) for path in paths if path.is_file() and path.suffix != ".pyc"}


def test_a_git_url_installs_every_file_of_the_packages(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    site = install(f"git+{ROOT.as_uri()}", tmp_path / "venv")
    committed = subprocess.check_output(["git", "ls-tree", "-r", "--name-only", "HEAD", *PACKAGES], cwd=ROOT, text=True)
    assert files_of(site) == set(map(Path, committed.splitlines()))
    assert "demo" in subprocess.check_output([tmp_path / "venv/bin/reelcap", "--help"], cwd=tmp_path, text=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def test_the_demo_runs_from_a_wheel_and_gets_motion_and_sound_right(wheel, tmp_path):
    assert files_of(install(wheel, tmp_path / "venv")) == files_of(ROOT)
    home = tmp_path / "project"
    (home / "data").mkdir(parents=True)
    for name in ("models.py", "data/__init__.py"):
        (home / name).write_text("raise SystemExit('the wrong module')")
    environment = user_environment(tmp_path) | {
        "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
    }

    demo = subprocess.run(
        [tmp_path / "venv/bin/reelcap", "demo"], cwd=home, env=environment, capture_output=True, text=True
    )
    assert demo.returncode == 0, demo.stderr
    assert "Traceback" not in demo.stderr
    assert json.loads((home / "runs/demo/metrics.json").read_bytes())["test"]["BLEU-4"] >= 60
    references = (home / "runs/demo/clips/captions.csv").read_text().splitlines()
    predictions = json.loads((home / "runs/demo/predictions.json").read_bytes())
    # Every clip's captions name its direction and its sound, so a wrong guess at either adds a word that they lack.
    right = [
        set(p["caption"].split())
        <= set(" ".join(r for r in references if p["image_id"] in r).replace(",", " ").split())
        for p in predictions
    ]
    assert sum(right) >= 0.75 * len(right)


def test_the_example_tests_pass_from_a_wheel_offline_and_without_java(wheel, offline, environment, tmp_path):
    install(wheel, tmp_path / "venv")
    shutil.copy(ROOT / "examples/test_tasks.py", tmp_path)
    command = [*offline, tmp_path / "venv/bin/python", "-P", "-m", "pytest", "--import-mode=importlib", "test_tasks.py"]
    assert "6 passed" in finished(command, environment | {"PATH": str(tmp_path / "venv/bin")}, tmp_path)
    example, guide = (ROOT / "examples/test_tasks.py").read_text(), (ROOT / "docs/guides/testing.md").read_text()
    shown = re.findall(r"(?s)\n(def test_.*?)```", guide)
    assert len(shown) == 2 and all(test in example for test in shown)
