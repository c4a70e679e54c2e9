import shutil
from types import SimpleNamespace

import pytest


@pytest.fixture
def tiny(first_run, no_server, no_java_path, tmp_path, monkeypatch):
    """A copy of a finished run with its dataset and cache, on a machine without Java."""
    from reelcap.flows.main import end_to_end

    folder = shutil.copytree(first_run, tmp_path / "copy")
    monkeypatch.setenv("PATH", no_java_path)
    paths = SimpleNamespace(
        **{name: folder / name for name in ("videos", "out", "cache")},
        captions=folder / "captions.csv",
        preset=str(folder / "tiny.toml"),
    )

    def run(*overrides, out=paths.out, **options):
        return end_to_end(paths.preset, [paths.captions], paths.videos, out, list(overrides), paths.cache, **options)

    def work_done(*overrides, **options):
        """The stages and extractors that wrote anything during a run."""

        def written():
            files = [*paths.cache.glob("stages/*/stage.json"), *paths.cache.glob("features/*/*.h5")]
            return {(path, path.stat().st_mtime_ns) for path in files}

        before = written()
        run(*overrides, overwrite=True, **options)
        return {path.parent.name.partition("-")[0] for path, _ in written() - before}

    return SimpleNamespace(**vars(paths), run=run, work_done=work_done)


@pytest.fixture
def copied(first_run, tmp_path, monkeypatch):
    """A run's folder alone, as on another machine."""
    monkeypatch.setenv("REELCAP_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(first_run / "out", tmp_path / "run")
