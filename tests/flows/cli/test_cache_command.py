import json
import os

import pytest
from typer.testing import CliRunner

from reelcap.flows.cli.app import app
from reelcap.pipeline.storage.sealed import Stage


def cache_command(cache, *arguments, status=0):
    result = CliRunner().invoke(app, ["cache", *arguments, "--cache", str(cache), "--json"])
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


def make_stage(cache, name, days_old=0, finished=True):
    stage = Stage.of(name, 1, cache)
    stage.run(lambda folder: (folder / "weights").write_bytes(b"x" * 1000))
    if not finished:
        (stage.folder / "stage.json").unlink()
    for extra in (f"records/{stage.folder.name}-0", f"tensorboard/{stage.folder.name}/events"):
        (cache / extra).parent.mkdir(parents=True, exist_ok=True)
        (cache / extra).write_bytes(b"y" * 10)
    for path in [*stage.folder.iterdir(), stage.folder]:
        os.utime(path, (0, path.stat().st_mtime - days_old * 86_400))
    return stage


def kinds(cache):
    return [stage["name"].split("-")[0] for stage in cache_command(cache, "list")["stages"]]


def test_a_stage_is_listed_with_its_records_and_logs(tmp_path):
    make_stage(tmp_path, "train", finished=False)
    (stage,) = cache_command(tmp_path)["stages"]
    assert (stage["finished"], stage["size_bytes"]) == (False, 1020)


@pytest.mark.parametrize("damaged", ["weights", "stage.json"])
def test_verify_removes_only_what_is_damaged(tmp_path, damaged):
    make_stage(tmp_path, "sound")
    stage = make_stage(tmp_path, "rotten")
    (stage.folder / damaged).write_bytes(b"z" * 1000)
    assert cache_command(tmp_path, "verify", status=1) == {"damaged": [str(stage.folder)]}
    assert kinds(tmp_path) == ["sound"]
    assert cache_command(tmp_path, "verify") == {"damaged": []}


def test_prune_spares_finished_stages_unless_told_and_running_ones_always(tmp_path):
    make_stage(tmp_path, "abandoned", days_old=30, finished=False)
    make_stage(tmp_path, "new")
    make_stage(tmp_path, "old", days_old=30)
    make_stage(tmp_path, "resumable", days_old=2, finished=False)
    with make_stage(tmp_path, "running", days_old=30, finished=False).locked():
        assert cache_command(tmp_path, "prune") == {"files": 3, "size_bytes": 1020}
        assert kinds(tmp_path) == ["new", "old", "resumable", "running"]
        cache_command(tmp_path, "prune", "--older-than", "10")
    assert kinds(tmp_path) == ["new", "resumable", "running"]
    assert len(list(tmp_path.glob("records/*"))) == len(list(tmp_path.glob("tensorboard/*"))) == 3


def test_a_stage_of_a_newer_release_is_neither_damaged_nor_in_the_way(tmp_path, caplog):
    seal = make_stage(tmp_path, "train").folder / "stage.json"
    seal.write_text(json.dumps({"version": 99}))
    cache_command(tmp_path, "verify")
    assert seal.exists() and "newer Reelcap" in caplog.text
