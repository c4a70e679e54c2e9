import shutil
from types import SimpleNamespace

import pytest

from reelcap.data.errors import InputError
from reelcap.pipeline.runs.costs import timing
from reelcap.pipeline.runs.costs.cost import Cost


def test_the_line_gives_the_videos_the_time_the_disk_and_the_downloads():
    seconds = {"start": 8, "extract": 3.5 * 86_400, "train": 36_000}
    disk = {"cache_bytes": 8e9, "out_bytes": 2e8, "checkpoint_bytes": 9e8}
    cost = Cost("extract", 10_000, 9_990, seconds, at_most=True, downloads={"i3d": 50_000_000, "vlm": None}, **disk)
    assert cost.line == (
        "To extract: 9,990 of 10,000 videos. Time: at most about 3.9 days (extract 3.5 days, train 10 h). "
        "Disk: 8.2 GB, and 900 MB more during training. To download: i3d (50.0 MB), vlm (size not known)."
    )
    asked = {"videos": 10_000, "to_extract": 9_990, "seconds": 338_408, "disk_bytes": 8.25e9, "download_bytes": 5e7}
    assert asked.items() <= cost.to_json().items()


def test_the_cache_and_the_outputs_on_one_disk_must_fit_together(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=10e9))
    folders = tmp_path / "new/cache", tmp_path / "out"
    Cost("extract", 1, 1, cache_bytes=6e9, out_bytes=4e9).require_room(*folders)
    with pytest.raises(InputError, match=r"needs about 11\.0 GB there, and 10\.0 GB are free"):
        Cost("extract", 1, 1, cache_bytes=6e9, out_bytes=4e9, checkpoint_bytes=1e9).require_room(*folders)


@pytest.mark.parametrize(
    ("seconds", "times", "tries", "each"), [(0.25, 1000, 4, 0.25), (0.25, 10, 1, 0.5), (20, 1000, 1, 40)]
)
def test_a_trial_warms_up_only_where_that_is_cheap(seconds, times, tries, each, monkeypatch):
    taken = []
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: sum(taken)))
    assert timing.seconds_each(lambda: taken.append(seconds * (1 if taken else 2)), times) == each
    assert len(taken) == tries
