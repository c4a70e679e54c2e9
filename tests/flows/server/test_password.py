"""Only its owner can use the server of `reelcap serve`, and only that server is sent its password."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from reelcap.data.errors import InputError
from reelcap.flows.server import access
from reelcap.flows.server.access import make_private
from tests.support.browser import chromium_page, sign_in
from tests.support.commands import command
from tests.support.services import eventually, export_line, finished, free_port, served_api, started
from tests.support.strangers import require_closed_to_strangers
from tests.support.user import PREFECT, REELCAP, user_environment

HOME = "home/.local/share/reelcap/prefect"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Under a umask that protects nothing, in a folder that was left open to all."""
    folder = tmp_path_factory.mktemp("a user's")
    environment = user_environment(folder)
    (home := folder / HOME).mkdir(parents=True)
    for path, mode in [(home / "prefect.db", 0o666), (home / "server.log", 0o666), (home, 0o777)]:
        path.touch()
        path.chmod(mode)
    with started([REELCAP, "serve", "--port", 0], environment, folder, umask=0) as serve:
        api = served_api(serve)
        eventually(lambda: len(api.deployments()) == 6, serve)
        yield SimpleNamespace(serve=serve, api=api, folder=folder, environment=environment, home=home)


@contextmanager
def other_server(port=0):
    """Yields its address and the Authorization header of each request, all of which it refuses."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            self.send_error(404)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


def extract(dataset):
    return [REELCAP, "extract", dataset.preset, "--videos", dataset.videos]


def extract_in_python(dataset):
    program = "import sys, reelcap; reelcap.extract(*sys.argv[1:])"
    return [sys.executable, "-P", "-c", program, dataset.preset, dataset.videos]


@pytest.mark.slow
def test_a_stranger_gets_401_and_cannot_read_the_servers_files(served):
    require_closed_to_strangers(served.api)
    assert served.home.stat().st_mode & 0o777 == 0o700
    modes = {path.name: path.stat().st_mode & 0o777 for path in served.home.iterdir() if path.is_file()}
    assert {"prefect.db", "server.log"} < modes.keys() and set(modes.values()) == {0o600}


@pytest.mark.slow
def test_the_printed_line_starts_a_run_and_nothing_shows_the_password(served, dataset):
    parameters = json.dumps({"preset": str(dataset.preset), "videos": str(dataset.videos), "settle_seconds": 0})
    start = shlex.join([PREFECT, "deployment", "run", "extract/reelcap", "--params", parameters])
    output = finished(["sh", "-c", f"{export_line(served.serve)}; {start}"], served.environment, served.folder)
    run, secret = re.search(r"UUID: (\S+)", output)[1], served.api.password.partition(":")[2]
    eventually(lambda: served.api.state(run)["type"] not in ("SCHEDULED", "PENDING"), served.serve)
    assert len(secret) == 32 and not served.serve.exposes(secret)
    assert served.api.final_state(run, served.serve)["type"] == "COMPLETED", served.serve.output
    holders = [path for path in served.folder.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
    assert holders == list(served.home.glob("password-*"))


@pytest.mark.slow
def test_the_ui_opens_with_the_files_text_and_with_no_other(served, tmp_path):
    (file,) = re.findall("Its password is in (.*)", served.serve.log.read_text())
    with chromium_page() as page:
        page.goto(served.api.url.removesuffix("api"))
        sign_in(page, "reelcap:wrong")
        page.get_by_text("Invalid credentials").wait_for()
        sign_in(page, Path(file).read_text())
        page.get_by_role("link", name="Deployments").click()
        page.get_by_text("end-to-end", exact=True).first.wait_for()
        page.screenshot(path=tmp_path / "signed-in.png")


@pytest.mark.slow
@pytest.mark.parametrize(("program", "host"), [(extract, "127.0.0.1"), (extract_in_python, "localhost")])
def test_reelcap_finds_the_password_and_sends_it_through_no_proxy(served, dataset, program, host):
    def runs():
        return {run["id"]: run["state_type"] for run in served.api.post("/flow_runs/filter")}

    before = runs()
    with other_server() as (proxy, seen):
        given = {"PREFECT_API_URL": served.api.url.replace("127.0.0.1", host), "PREFECT_API_AUTH_STRING": "last:time"}
        given |= {"http_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}
        finished(program(dataset), served.environment | given, served.folder)
    ((run, state),) = runs().items() - before.items()
    assert (state, seen) == ("COMPLETED", [])
    assert "plan" in served.api.finished_tasks(run, 3)


@pytest.mark.slow
@pytest.mark.parametrize(("program", "status"), [(extract, 2), (extract_in_python, 1)])
def test_another_server_is_never_sent_it_even_after_the_printed_line(served, dataset, program, status):
    with other_server() as (address, seen):
        given = {"PREFECT_API_URL": f"{address}/api", "PREFECT_API_AUTH_STRING": served.api.password}
        finished(program(dataset), served.environment | given, served.folder, status)
    assert set(seen) == {None}


@pytest.mark.slow
def test_a_given_password_wins_and_is_not_sent_to_the_next_holder_of_the_port(dataset, environment, tmp_path):
    port, mine = free_port(), environment | {"PREFECT_SERVER_API_AUTH_STRING": "me:my secret"}
    with started([REELCAP, "serve", "--port", port], mine, tmp_path) as serve:
        api = served_api(serve)
        assert api.password == "me:my secret" and api.get("/admin/version") and not serve.exposes("my secret")

        (server,) = serve.family("reelcap.flows.server.process")
        os.kill(server, signal.SIGKILL)
        eventually(lambda: httpx.get(f"{api.url}/health", trust_env=False).status_code == 500)
        with pytest.raises(OSError, match="in use"), other_server(port):  # while `serve` still asks there for runs
            pass
    assert (tmp_path / HOME / f"password-{port}").exists()  # it was killed
    with other_server(port) as (_, seen):
        finished(extract(dataset), mine | {"PREFECT_API_URL": api.url}, tmp_path, status=2)
    assert set(seen) == {None}


@pytest.mark.slow
def test_a_restart_changes_the_password_and_a_run_from_before_it_finishes(dataset, environment, tmp_path):
    serving = [REELCAP, "serve", "--port", free_port()]
    with started(serving, environment, tmp_path, stop=signal.SIGINT) as serve:
        first = served_api(serve)
        training = dataset.command("out", "--set", "train.epochs=150")
        with started(training, environment | {"PREFECT_API_URL": first.url}, tmp_path) as run:
            eventually(lambda: any("train" in one["key"] for one in first.post("/artifacts/filter")), run)
            run.process.send_signal(signal.SIGSTOP)
            serve.process.send_signal(signal.SIGINT)
            serve.wait()
            assert not list((tmp_path / HOME).glob("password-*")) and not (tmp_path / "out/metrics.json").exists()
            with started(serving, environment, tmp_path) as again:
                second = served_api(again)
                assert second.password != first.password and len(second.post("/flow_runs/filter")) == 1
                run.process.send_signal(signal.SIGCONT)
                assert run.wait() == 0 and "Traceback" not in run.output, run.output
    assert len(json.loads((tmp_path / "out/history.json").read_bytes())["epochs"]) == 150


@pytest.mark.slow
def test_serve_warns_of_a_named_server_only_if_it_has_no_password(served, prefect_api, environment, tmp_path):
    for url, warns in [(prefect_api, True), (served.api.url, False)]:
        with started([REELCAP, "serve"], environment | {"PREFECT_API_URL": url}, tmp_path) as serve:
            assert export_line(serve) == f"export PREFECT_API_URL={url}"
            assert ("asks for no password" in serve.output) == warns


@pytest.mark.slow
def test_a_server_that_cannot_start_says_why(environment, tmp_path):
    (tmp_path / HOME).mkdir(parents=True)
    (tmp_path / HOME / "prefect.db").write_text("This is no database, however long the sentence may go on." * 9)
    output = finished([REELCAP, "serve", "--port", 0], environment, tmp_path, status=2)
    assert "did not start" in output and not list((tmp_path / HOME).glob("password-*"))


@pytest.mark.slow
def test_on_every_address_it_names_one_that_others_reach_and_keeps_its_password(
    dataset, offline, environment, tmp_path
):
    """In a network of the test's own, whose one interface leads nowhere."""
    for change in ("link add near type veth peer name far", "address add 10.9.0.1/24 dev near", "link set far up"):
        subprocess.run([*offline, "ip", *change.split()], check=True)
    subprocess.run([*offline, "ip", "link", "set", "near", "up"], check=True)
    with started([*offline, REELCAP, "serve", "--host", "0.0.0.0"], environment, tmp_path) as serve:
        api = served_api(serve)
        assert api.url == "http://10.9.0.1:4200/api" and "unencrypted" in serve.output
        stranger = f"import httpx; print(httpx.post('{api.url}/flows/filter', trust_env=False).status_code)"
        assert finished([*offline, sys.executable, "-P", "-c", stranger], environment, tmp_path) == "401\n"
        finished([*offline, *extract(dataset)], environment | {"PREFECT_API_URL": api.url}, tmp_path)


@pytest.mark.parametrize(
    ("listening", "asked", "is_sent"),
    [("127.0.0.2", "127.0.0.2", True), ("127.0.0.2", "127.0.0.1", False), ("0.0.0.0", "192.0.2.1", False)],
)
def test_the_password_is_only_for_an_address_at_which_the_server_listens(listening, asked, is_sent, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setattr(access, "network_addresses", list)
    monkeypatch.setattr(access, "_running_servers", lambda: [access._RunningServer(listening, 1, "reelcap-serve:x")])
    settings = access.sign_in(f"http://{asked}:1/api", "reelcap-serve:x")
    assert settings["PREFECT_API_AUTH_STRING"] == ("reelcap-serve:x" if is_sent else "")


@pytest.mark.parametrize("host", ["", "192.0.2.1", "::1"])
def test_a_host_that_is_not_this_machine_is_refused(host, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"PREFECT_HOME": str(tmp_path)})
    with pytest.raises(InputError, match="not an IPv4 address or a name of this machine"):
        command("serve", "--host", host)


def test_a_common_folder_is_refused_and_left_as_it_is(tmp_path, monkeypatch):
    tmp_path.chmod(0o1777)
    monkeypatch.setattr(os, "environ", {"PREFECT_HOME": str(tmp_path)})
    with pytest.raises(InputError, match="cannot be closed to other users"):
        command("serve", "--port", 0)
    assert (tmp_path.stat().st_mode & 0o7777, list(tmp_path.iterdir())) == (0o1777, [])


def test_another_users_folder_is_not_private(tmp_path, monkeypatch):
    assert make_private(tmp_path)
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    assert not make_private(tmp_path)
