import shutil
from types import SimpleNamespace

import pytest

from tests.support.tiny_dataset import write_dataset


@pytest.fixture(scope="session")
def first_run(prefect_api, no_java_path, tmp_path_factory):
    from flows.main import end_to_end

    folder = tmp_path_factory.mktemp("first")
    videos, captions, preset = write_dataset(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", no_java_path)
        end_to_end(str(preset), [captions], videos, folder / "out", cache=folder / "cache")
    return folder


@pytest.fixture
def tiny(first_run, prefect_api, no_java_path, tmp_path, monkeypatch):
    """A copy of a finished run with its dataset and cache, on a machine without Java."""
    from flows.main import end_to_end

    folder = shutil.copytree(first_run, tmp_path / "copy")
    monkeypatch.setenv("PATH", no_java_path)
    paths = SimpleNamespace(
        **{name: folder / name for name in ("videos", "out", "cache")},
        captions=folder / "captions.csv",
        preset=str(folder / "tiny.toml"),
    )

    def run(*overrides, out=paths.out, overwrite=False):
        return end_to_end(paths.preset, [paths.captions], paths.videos, out, list(overrides), paths.cache, overwrite)

    return SimpleNamespace(**vars(paths), run=run)
