"""Servers and commands that a test starts on loopback, and ends with all that they started."""

import base64
import os
import re
import signal
import socket
import subprocess
import time
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.support.processes import running

PATIENCE_SECONDS = 400
MARK = "REELCAP_TEST_FAMILY"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, *watched):
    """The condition's first true value. Gives up, with their logs, if one of the watched processes ends."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        ended = any(one.process.poll() is not None for one in watched)
        with suppress(httpx.TransportError):
            if value := condition():
                return value
        assert not ended and time.monotonic() < deadline, "\n".join(["Waited in vain.", *(w.output for w in watched)])
        time.sleep(0.2)


@dataclass(frozen=True)
class Started:
    process: subprocess.Popen
    log: Path
    mark: str

    @property
    def output(self):
        return self.log.read_text(errors="replace")[-6000:]

    def wait(self):
        return self.process.wait(PATIENCE_SECONDS)

    def family(self, containing=""):
        """The live processes that inherited this one's environment, orphans too."""
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                ours = self.mark.encode() in (folder / "environ").read_bytes()
                if ours and containing.encode() in (folder / "cmdline").read_bytes() and running(folder.name):
                    found.append(int(folder.name))
        return found

    def exposes(self, secret):
        """Whether it is in the output, or in a command line, which every user of the machine can read."""
        return secret in self.log.read_text(errors="replace") or bool(self.family(secret))


@contextmanager
def started(command, environment, folder, stop=signal.SIGKILL, **options):
    """Run a command in `folder`, with its output in a file there."""
    mark = uuid.uuid4().hex
    log = folder / f"{Path(command[0]).name}-{mark[:6]}.log"
    with log.open("wb") as file:
        process = subprocess.Popen(
            list(map(str, command)),
            env=environment | {MARK: mark},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
            **options,
        )
    one = Started(process, log, mark)
    try:
        yield one
    finally:
        process.send_signal(stop)
        with suppress(subprocess.TimeoutExpired):
            process.wait(60)
        for pid in one.family():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def finished(command, environment, folder, status=0):
    """The output of a command that ends with this status."""
    with started(command, environment, folder) as one:
        assert one.wait() == status, one.output
        return one.output


def export_line(serve):
    return eventually(lambda: re.search("For other shells: (.*)\n", serve.log.read_text()), serve)[1]


def served_api(serve):
    """The API of a `reelcap serve`, as the line that it prints gives it to a shell."""
    script = f'{export_line(serve)}; printf "%s\\n" "$PREFECT_API_URL" "$PREFECT_API_AUTH_STRING"'
    return Api(*subprocess.check_output(["sh", "-c", script], text=True).splitlines())


class Api:
    """As much of Prefect's REST API as the tests read."""

    def __init__(self, url, password=""):
        self.url, self.password = url, password
        self.headers = {"Authorization": f"Basic {base64.b64encode(password.encode()).decode()}"} if password else {}

    def get(self, path):
        return self._request("GET", path, None)

    def post(self, path, **body):
        return self._request("POST", path, body)

    def _request(self, method, path, body):
        for _ in range(100):
            response = httpx.request(
                method, self.url + path, json=body, headers=self.headers, timeout=120, trust_env=False
            )
            if response.status_code != 503:  # the database is busy, and Prefect's own client tries again too
                break
            time.sleep(0.2)
        return response.raise_for_status().json()

    def deployments(self):
        flows = {flow["id"]: flow["name"] for flow in self.post("/flows/filter")}
        return {f"{flows.get(one['flow_id'])}/{one['name']}": one for one in self.post("/deployments/filter")}

    def trigger(self, deployment, name=None, **parameters):
        path = f"/deployments/{self.deployments()[deployment]['id']}/create_flow_run"
        return self.post(path, parameters=parameters, **({"name": name} if name else {}))["id"]

    def state(self, run):
        return self.get(f"/flow_runs/{run}")["state"]

    def final_state(self, run, *watched):
        eventually(lambda: self.state(run)["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED"), *watched)
        return self.state(run)

    def finished_task_runs(self, run, count):
        """Task states reach the database some time after the run has ended."""

        def runs():
            return self.post("/task_runs/filter", flow_runs={"id": {"any_": [run]}})

        eventually(lambda: sum(task["state_type"] == "COMPLETED" for task in runs()) >= count)
        return runs()

    def finished_tasks(self, run, count):
        return {task["name"]: task for task in self.finished_task_runs(run, count)}

    def log(self, run, least_level=0):
        wanted = {"flow_run_id": {"any_": [run]}, "level": {"ge_": least_level}}
        lines = self.post("/logs/filter", logs=wanted, sort="TIMESTAMP_ASC")
        return "\n".join(line["message"] for line in lines)

    def artifacts(self, run):
        return {one["key"]: one for one in self.post("/artifacts/filter", artifacts={"flow_run_id": {"any_": [run]}})}
