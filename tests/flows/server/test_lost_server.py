"""A server that dies or hangs costs the UI, and nothing else."""

import json
import os
import signal
import threading

import pytest

from reelcap.flows.display.outbox import Outbox
from tests.support.services import Api, eventually, free_port, started
from tests.support.user import PREFECT


def test_posting_never_waits_and_only_the_latest_progress_is_sent(monkeypatch):
    outbox, answered, sent, warnings = Outbox(), threading.Event(), [], []
    monkeypatch.setattr("reelcap.flows.display.outbox.log.warning", warnings.append)
    outbox.post(answered.wait)
    for share in range(100):
        outbox.post(lambda share=share: sent.append(share), topic="progress")
    for _ in range(3):
        outbox.post(lambda: 1 / 0)
    outbox.post(lambda: sent.append("table"))
    assert not sent
    answered.set()
    outbox.wait(60)
    assert (sent, len(warnings)) == ([99, "table"], 1)


@pytest.mark.slow
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_run_finishes_without_its_server(dataset, environment, tmp_path, fate):
    api = Api(f"http://127.0.0.1:{(port := free_port())}/api")
    with started([PREFECT, "server", "start", "--port", port], environment, tmp_path) as server:
        eventually(lambda: api.get("/health"), server)
        command = dataset.command(tmp_path / "out", "--set", "train.epochs=150")
        with started(command, environment | {"PREFECT_API_URL": api.url}, tmp_path) as run:
            eventually(lambda: any("train" in one["key"] for one in api.post("/artifacts/filter")), run)
            for pid in server.family():
                os.kill(pid, fate)
            assert not (tmp_path / "out/metrics.json").exists()
            assert run.wait() == 0, run.output
    assert run.output.count("server does not answer") == 1 and "Traceback" not in run.output
    assert len(json.loads((tmp_path / "out/history.json").read_bytes())["epochs"]) == 150
    assert "report.html" in run.output
