"""Runs of the deployments on one `reelcap serve`. Each request is the one that the UI's button sends."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from logging import ERROR
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from reelcap.pipeline.model_folder.card import WEIGHTS
from tests.support.services import eventually, served_api, started
from tests.support.user import REELCAP, user_environment

pytestmark = pytest.mark.slow
FLOWS = ("extract", "train", "end-to-end", "evaluate", "caption", "sweep")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with started([REELCAP, "serve", "--port", 0, "--at-once", 1], user_environment(folder), folder) as serve:
        api = served_api(serve)
        eventually(lambda: api.deployments().keys() == {f"{flow}/reelcap" for flow in FLOWS}, serve)
        yield SimpleNamespace(serve=serve, api=api, folder=folder, runs=folder / "runs")


@pytest.fixture
def data(dataset):
    return {"preset": str(dataset.preset), "captions": [str(dataset.captions)], "videos": str(dataset.videos)}


def wait_for_line(served, run, line):
    eventually(lambda: line in served.api.log(run), served.serve)


def completed(served, run):
    assert served.api.final_state(run, served.serve)["type"] == "COMPLETED", served.serve.output
    return run


def test_each_deployment_runs(served, data, tmp_path):
    (tmp_path / "sweep.toml").write_text("seeds = [0]\ncurve.search.beam = [1, 2]")
    videos = data["videos"]
    asked = {
        "extract": ({"preset": data["preset"], "videos": videos, "settle_seconds": 0}, "../cache/features/*/*.h5"),
        "train": (data | {"videos": f"{videos}\n"}, "train/model/model.json"),
        "end-to-end": (data, "end-to-end/report.html"),
        "evaluate": ({"run": "train", "captions": data["captions"], "videos": videos}, "evaluate/metrics.json"),
        "caption": ({"run": "train\n", "videos": [f"{videos}\n"]}, "caption/captions.json"),
        "sweep": (data | {"sweep": str(tmp_path / "sweep.toml")}, "sweep/table.md"),
    }
    served.runs.mkdir(exist_ok=True)
    runs = {}
    for flow, (parameters, output) in asked.items():
        out = {} if flow == "extract" else {"out": flow}
        name = "my-test" if flow == "train" else None
        runs[flow] = completed(served, served.api.trigger(f"{flow}/reelcap", name, **parameters, **out))
        assert any(served.runs.glob(output)), flow

    wait_for_line(served, runs["end-to-end"], "train: reused the model from the cache.")
    assert "reused" not in served.api.log(runs["train"])
    assert served.api.get(f"/flow_runs/{runs['train']}")["name"] == "my-test"
    assert served.api.get(f"/flow_runs/{runs['end-to-end']}")["name"].startswith("tiny on ")


@pytest.mark.parametrize(
    ("change", "reason"), [({"cache": "file:///x"}, "cache file:///x: an address"), ({"videos": None}, "`videos`")]
)
def test_bad_input_fails_a_run_and_is_logged_as_an_error(served, data, change, reason):
    run = served.api.trigger("train/reelcap", **data | change)
    state = served.api.final_state(run, served.serve)
    assert state["type"] == "FAILED" and reason in state["message"]
    eventually(lambda: reason in served.api.log(run, ERROR), served.serve)
    assert not list(served.folder.rglob("file:"))


def test_none_of_100_starts_is_refused_while_others_write(served, data):
    api = served.api
    address = f"{api.url}/deployments/{api.deployments()['train/reelcap']['id']}/create_flow_run"
    next_week = {"scheduled_time": (datetime.now(UTC) + timedelta(days=7)).isoformat()}
    start = {"parameters": data, "state": {"type": "SCHEDULED", "state_details": next_week}}
    headers = api.headers | {"Connection": "close"}  # after a refusal the server drops the connection
    with httpx.Client(headers=headers, timeout=120, trust_env=False) as client, ThreadPoolExecutor(4) as users:
        statuses = list(users.map(lambda _: client.post(address, json=start).status_code, range(100)))
    assert statuses == [201] * 100


def test_a_run_that_is_paused_resumed_cancelled_and_started_again_loses_nothing(served, data, first_run, tmp_path):
    api = served.api
    plugin = shutil.copy(Path(__file__).parents[2] / "support" / "waiting_plugin.py", tmp_path)
    parameters = data | {"cache": str(tmp_path / "cache")}

    def press(run, **state):
        api.post(f"/flow_runs/{run}/set_state", state=state, force=True)

    run = api.trigger("train/reelcap", **parameters, plugins=[plugin], redo="extract")
    wait_for_line(served, run, "Waiting in update 6.")
    deadline = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
    press(run, type="PAUSED", name="Suspended", state_details={"pause_timeout": deadline, "pause_reschedule": True})
    wait_for_line(served, run, "Saved a checkpoint in epoch 2.")

    # It can have the only slot once the paused run's process has ended.
    other = api.trigger("train/reelcap", **data | {"cache": "file:///x"})
    api.final_state(other, served.serve)
    state = api.state(run)
    assert (state["name"], state["state_details"]["pause_timeout"]) == ("Suspended", None)

    assert api.post(f"/flow_runs/{run}/resume")["status"] == "ACCEPT"
    wait_for_line(served, run, "Resuming from epoch 2.")
    wait_for_line(served, run, "Waiting in update 12.")
    press(run, type="CANCELLING", name="Cancelling")
    assert api.final_state(run, served.serve)["type"] == "CANCELLED"
    wait_for_line(served, run, "To resume")
    log = api.log(run)
    assert log.count("extract: done") == 1 and "Traceback" not in log and not api.log(run, ERROR)
    artifacts = api.post("/artifacts/filter", artifacts={"flow_run_id": {"any_": [run]}})
    (bar,) = [one["description"] for one in artifacts if one["key"] == "progress-train-sbat"]
    assert bar.startswith("train sbat: stopped.") and "left" not in bar
    assert len(list(served.runs.glob(f"*-{run[-4:]}"))) == 1

    again = completed(served, api.trigger("train/reelcap", **parameters, out="again"))
    wait_for_line(served, again, "Resuming from epoch 3.")
    assert (served.runs / "again/model" / WEIGHTS).read_bytes() == (first_run / "out/model" / WEIGHTS).read_bytes()
