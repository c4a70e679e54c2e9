import pytest

from tests.support.library import film


@pytest.fixture
def library(example_plugin, tmp_path, monkeypatch):
    """In the working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REELCAP_CACHE", "cache")
    film("a.mp4", "red", "blue")
    film("trip/b.mp4", "green")
