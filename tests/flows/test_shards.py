"""`--shard I/N`: jobs divide the work, and the same command without it then has nothing left to do."""

import json

import pytest

from reelcap.data.errors import InputError
from tests.support.commands import command


@pytest.mark.parametrize("with_captions", [False, True])
def test_jobs_divide_the_videos(tiny, with_captions, tmp_path):
    def extract(*options):
        given = ["--videos", tiny.videos, "--cache", tmp_path / "new", "--set", "streams.sound=", "--json"]
        if with_captions:
            given += ["--captions", tiny.captions]
        return json.loads(command("extract", tiny.preset, *given, *options).stdout)

    jobs = [extract("--shard", f"{index}/3") for index in range(3)]
    assert all(job["extracted"] and not job["cached"] for job in jobs)
    assert sum(job["extracted"] for job in jobs) == 12
    assert extract() == {"extracted": 0, "cached": 12, "failed": []}
    assert extract("--shard", "0/1000") == {"extracted": 0, "cached": 0, "failed": []}


def test_jobs_divide_the_trials_and_no_two_train_the_same_model(tiny, tmp_path):
    (tmp_path / "mine.toml").write_text("seeds = [1, 2]\n[grid]\nsearch.beam = [1, 2]")
    data = "--captions", tiny.captions, "--videos", tiny.videos, "--cache", tiny.cache, "--preset", tiny.preset

    def new_stages(*options):
        def sealed():
            return {(path, path.stat().st_mtime_ns) for path in tiny.cache.glob("stages/*/stage.json")}

        before = sealed()
        result = command(
            "sweep", tmp_path / "mine.toml", *data, "--set", "train.epochs=1", "--out", tmp_path / "table", *options
        )
        assert result.exit_code == 0
        return sorted(path.parent.name.partition("-")[0] for path, _ in sealed() - before)

    assert new_stages("--shard", "0/3") == ["predict", "predict", "train"]
    assert new_stages("--shard", "1/3") == ["predict", "predict", "train"]
    assert new_stages("--shard", "2/3") == []
    assert not (tmp_path / "table").exists()
    assert new_stages() == ["score"]
    assert len(json.loads((tmp_path / "table/results.json").read_bytes())["rows"]) == 2


@pytest.mark.parametrize("shard", ["4/4", "0/0", "-1/4", "1", "/4", "one/two"])
def test_a_shard_that_does_not_exist_is_refused(shard):
    with pytest.raises(InputError, match="I counts from 0"):
        command("extract", "demo", "--videos", "videos", f"--shard={shard}")
