import shutil
from pathlib import Path

import pytest


@pytest.fixture
def released(tmp_path, monkeypatch, no_java_path):
    """A copy of all that a user of release b20428d had stored, as the working directory."""
    folder = shutil.copytree(Path(__file__).with_name("b20428d"), tmp_path / "released")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("REELCAP_CACHE", str(folder / "cache"))
    monkeypatch.setenv("PATH", no_java_path)
    return folder
