"""`reelcap run` as a process: beside another, killed, interrupted, and with no network."""

import json
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.services import Api, eventually, finished, free_port, started
from tests.support.strangers import require_closed_to_strangers
from tests.support.tiny_dataset import FOUR_GROUPS
from tests.support.user import REELCAP


def leftovers(tmp_path):
    return list((tmp_path / "tmp").glob("reelcap-prefect-*"))


@pytest.mark.slow
def test_two_runs_share_a_home_and_a_cache_and_a_third_imports_no_torch(dataset, tmp_path, environment):
    with (
        started(dataset.command("a"), environment, tmp_path) as a,
        started(dataset.command("b", "--set", "machine.jobs=2", "--set", FOUR_GROUPS), environment, tmp_path) as b,
    ):
        for run in (a, b):
            assert run.wait() == 0, run.output
            assert "Traceback" not in run.output
            assert "prefect." not in run.output
            eventually(lambda run=run: not run.family())
    assert (tmp_path / "a/metrics.json").read_text() == (tmp_path / "b/metrics.json").read_text()
    assert len(list((tmp_path / "cache/stages").glob("train-*/"))) == 1
    assert not leftovers(tmp_path)
    assert not (tmp_path / "home/.prefect").exists()

    probe = "import atexit, sys, reelcap.flows.cli.app as a; "
    probe += "atexit.register(lambda: print('torch' in sys.modules)); a.main()"
    output = finished([sys.executable, "-P", "-c", probe, *dataset.command("c")[1:]], environment, tmp_path)
    assert output.splitlines()[-1] == "False"


@pytest.mark.slow
def test_a_killed_or_interrupted_run_leaves_no_process_and_no_lock(dataset, tmp_path, environment):
    endless = dataset.command("out", "--set", "train.epochs=1000000", "--set", "machine.checkpoint_seconds=0")

    def checkpoints():
        return [path.stat().st_mtime_ns for path in (tmp_path / "cache/stages").glob("*/checkpoint.pt")]

    with started(endless, environment, tmp_path) as run:
        eventually(checkpoints, run)
        (server,) = run.family("reelcap.flows.server.process")
        settings = psutil.Process(server).environ()
        require_closed_to_strangers(api := Api(settings["PREFECT_API_URL"], settings["PREFECT_API_AUTH_STRING"]))
        assert not run.exposes(api.password)
        assert [home.stat().st_mode & 0o777 for home in leftovers(tmp_path)] == [0o700]
        run.process.kill()
        eventually(lambda: not run.family())
    assert not leftovers(tmp_path)

    before = checkpoints()
    with started(endless, environment, tmp_path) as run:  # it needs the same folder's lock, and the same stage's
        eventually(lambda: checkpoints() > before, run)
        (server,) = run.family("reelcap.flows.server.process")
        psutil.Process(server).terminate()  # as a scheduler would, to every process
        run.process.send_signal(signal.SIGINT)
        assert run.wait() == 130, run.output
        assert "Saved a checkpoint" in run.output and "Traceback" not in run.output
        eventually(lambda: not run.family())
    assert not leftovers(tmp_path)


@pytest.mark.slow
def test_after_fetch_a_run_needs_no_network_but_loopback(dataset, tmp_path, environment, offline):
    image = ["--set", "streams.image=resnet18.a1_in1k"]
    fetch = subprocess.run([REELCAP, "fetch", dataset.preset, *image], env=environment, capture_output=True, text=True)
    if fetch.returncode == 2:
        pytest.skip(f"needs the model hub: {fetch.stderr}")
    finished([*offline, *dataset.command("out", *image)], environment, tmp_path)
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert (metrics["videos"]["test"]["scored"], metrics["seeded_weights"]) == (2, [])
    assert "resnet18.a1_in1k" in (tmp_path / "out/config.toml").read_text()


def test_a_server_that_does_not_answer_is_named_in_one_line(dataset, tmp_path, environment):
    url = f"http://127.0.0.1:{free_port()}/api"
    (line,) = finished(dataset.command("out"), environment | {"PREFECT_API_URL": url}, tmp_path, status=2).splitlines()
    assert url in line
    assert not (tmp_path / "out").exists()
