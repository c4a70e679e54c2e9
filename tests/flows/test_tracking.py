"""Runs in MLflow. Its real client writes to SQLite, as its server would."""

import json
import os
import socket
import subprocess
import sys

import pytest

import reelcap
from reelcap.flows.tracking import tracker
from reelcap.pipeline.log import log
from reelcap.pipeline.training.loop import Trainer
from tests.support.services import free_port


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    return tmp_path_factory.mktemp("mlflow") / "mlflow.db"


@pytest.fixture
def mlflow(database, tmp_path, monkeypatch):
    """A client, with an experiment of this test's own."""
    pytest.importorskip("reelcap.flows.tracking.mlflow_runs")
    from mlflow import MlflowClient

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{database}")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", tmp_path.name)
    return MlflowClient(f"sqlite:///{database}")


@pytest.fixture
def warnings(monkeypatch):
    said = []
    monkeypatch.setattr(log, "warning", lambda message: said.append(message) if "MLflow" in message else None)
    return said


def runs_in(mlflow):
    experiment = mlflow.get_experiment_by_name(os.environ["MLFLOW_EXPERIMENT_NAME"])
    return mlflow.search_runs([experiment.experiment_id], order_by=["attributes.start_time ASC"])


def points(mlflow, run, name):
    return sorted((point.step, point.value) for point in mlflow.get_metric_history(run.info.run_id, name))


def test_a_run_that_is_stopped_resumed_and_repeated_has_one_point_an_epoch(tiny, mlflow, tmp_path, monkeypatch):
    def run(*more):
        return tiny.run("train.epochs=3", "step2.epochs=1", *more, out=tmp_path / "run")[""]

    end_epoch = Trainer.end_epoch
    seen_live = []

    def stop_in_the_third(trainer, validate):
        if len(trainer.progress.history) == 2:
            tracker._outbox.drain()
            seen_live.extend((run.info.status, len(points(mlflow, run, "step1/loss"))) for run in runs_in(mlflow))
            raise KeyboardInterrupt
        end_epoch(trainer, validate)

    with monkeypatch.context() as changed, pytest.raises(KeyboardInterrupt):
        changed.setattr(Trainer, "end_epoch", stop_in_the_third)
        run()
    assert seen_live == [("RUNNING", 2)]
    assert [run.info.status for run in runs_in(mlflow)] == ["KILLED"]

    results = run("machine.checkpoint_seconds=99")  # which makes the first two epochs again
    (finished,) = runs_in(mlflow)
    run()

    (tracked,) = runs_in(mlflow)
    assert (tracked.info.status, tracked.info.end_time) == ("FINISHED", finished.info.end_time)
    *first, second = json.loads((tmp_path / "run/history.json").read_bytes())["epochs"]
    assert points(mlflow, tracked, "step1/val_loss") == [(n + 1, first[n]["val_loss"]) for n in range(3)]
    assert points(mlflow, tracked, "step2/reward") == [(1, second["reward"])]
    assert points(mlflow, tracked, "test/CIDEr") == [(0, results.scores["test"]["CIDEr"])]
    assert {"train.epochs": "3", "streams.sound": "log-mel", "seed": "0"}.items() <= tracked.data.params.items()
    assert not mlflow.list_artifacts(tracked.info.run_id)
    assert "ticks" not in str(tracked.to_dictionary())


@pytest.mark.slow
def test_each_trial_is_a_run_which_the_winner_goes_on_with_until_it_is_redone(tiny, mlflow, prefect_api, tmp_path):
    wild = "{ train = { learning_rate = 10, weight_decay = 100, epochs = 30, schedule = 'constant' } }"
    (tmp_path / "mine.toml").write_text(f"seeds = [0]\nrows.wild = {wild}\nrows.plain.train.epochs = 1")
    data = tiny.captions, tiny.videos
    summary = reelcap.sweep(tmp_path / "mine.toml", *data, tmp_path / "table", tiny.preset, cache=tiny.cache)
    failed, plain = runs_in(mlflow)
    assert (failed.info.run_name, failed.info.status) == ("table: wild, seed 0", "FAILED")
    assert (plain.info.run_name, plain.info.status) == ("table: plain, seed 0", "FINISHED")
    assert [plain.data.metrics["val/CIDEr"]] == summary.rows[1].scores["CIDEr"]

    best = tmp_path / "table/best.toml", *data, tmp_path / "best"
    reelcap.end_to_end(*best, cache=tiny.cache)
    assert ["test/CIDEr" in run.data.metrics for run in runs_in(mlflow)] == [False, True]
    reelcap.train(*best, cache=tiny.cache, redo="train")
    assert [len(points(mlflow, run, "step1/loss")) for run in runs_in(mlflow)[1:]] == [1, 1]


@pytest.mark.parametrize("fault", ["refuses", "hangs", "is not installed"])
def test_an_mlflow_that_fails_costs_one_warning_and_a_repeat_sends_all(
    tiny, mlflow, warnings, tmp_path, monkeypatch, fault
):
    def train():
        reelcap.train(tiny.preset, tiny.captions, tiny.videos, tmp_path / "run", ["train.epochs=2"], tiny.cache)

    with monkeypatch.context() as changed, socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1] if fault == "hangs" else free_port()
        changed.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{port}")
        changed.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
        changed.setenv("no_proxy", "127.0.0.1")
        if fault == "is not installed":
            changed.setitem(sys.modules, "reelcap.flows.tracking.mlflow_runs", None)
        train()
    (warning,) = warnings
    assert ("pip install" if fault == "is not installed" else f"127.0.0.1:{port}") in warning
    assert "secret" not in warning

    train()
    (run,) = runs_in(mlflow)
    assert (run.info.status, len(points(mlflow, run, "step1/loss")), len(warnings)) == ("FINISHED", 2, 1)


@pytest.mark.slow
def test_a_run_links_to_the_last_flow_run_that_added_to_it_and_keeps_a_users_description(
    tiny, mlflow, prefect_api, tmp_path
):
    from prefect.settings import PREFECT_SERVER_UI_ENABLED, PREFECT_UI_URL, temporary_settings

    def link_of(run):
        flow_run = json.loads((run / "provenance.json").read_bytes())["flow_run"]["id"]
        return f"http://127.0.0.1/v2/runs/flow-run/{flow_run}"

    with temporary_settings({PREFECT_SERVER_UI_ENABLED: True, PREFECT_UI_URL: "http://127.0.0.1/v2"}):
        first = reelcap.train(tiny.preset, tiny.captions, tiny.videos, tmp_path / "first", cache=tiny.cache)
        (run,) = runs_in(mlflow)
        assert run.info.run_name == "first: sbat"
        assert run.data.tags["mlflow.note.content"] == f"[The run in Prefect]({link_of(first)})"
        mlflow.set_tag(run.info.run_id, "mlflow.note.content", "My best.")
        tiny.run(out=tmp_path / "scored")
    (run,) = runs_in(mlflow)
    assert run.data.tags["prefect.url"] == link_of(tmp_path / "scored")
    assert run.data.tags["mlflow.note.content"] == "My best."


@pytest.mark.slow
def test_mlflow_is_imported_only_when_it_is_used_and_then_without_telemetry():
    """MLflow also turns its telemetry off if it sees signs of pytest or CI, so the environment is a bare one."""
    pytest.importorskip("reelcap.flows.tracking.mlflow_runs")
    program = (
        "import sys, reelcap.flows.main\n"
        "assert 'mlflow' not in sys.modules\n"
        "import socket; socket.getaddrinfo = None\n"  # so that nothing is sent even if this test fails
        "import reelcap.flows.tracking.mlflow_runs\n"
        "from mlflow.telemetry import get_telemetry_client\n"
        "assert get_telemetry_client() is None"
    )
    subprocess.run([sys.executable, "-P", "-c", program], env={"DO_NOT_TRACK": "0"}, check=True)
