import json
import os
import re
import shutil
import subprocess

import pytest

from tests.support.compose_stack import ROOT
from tests.support.user import PROGRAMS


def compose_config(profile="gpu", **variables):
    own, docker = ROOT / ".venv/compose/bin/docker-compose", shutil.which("docker")
    if own.exists():
        program = [own]
    elif docker and subprocess.run([docker, "compose", "version"], capture_output=True).returncode == 0:
        program = [docker, "compose"]
    else:
        pytest.skip("needs Docker Compose 2")
    command = [*program, "--env-file", os.devnull, "--profile", profile, "config", "--format", "json"]
    environment = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ} | variables
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def test_compose_accepts_the_file_and_only_loopback_is_published():
    result = compose_config(POSTGRES_PASSWORD="test")
    assert result.returncode == 0, result.stderr
    services = json.loads(result.stdout)["services"]
    assert set(services) == {"postgres", "redis", "server", "services", "worker", "worker-gpu"}
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == ["127.0.0.1"]
    assert services["worker-gpu"]["command"] == services["worker"]["command"]


def test_a_variable_publishes_the_server_alone_at_another_address():
    services = json.loads(compose_config(POSTGRES_PASSWORD="test", REELCAP_HOST="127.0.0.2").stdout)["services"]
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == ["127.0.0.2"]
    assert services["worker"]["environment"]["PREFECT_UI_URL"] == "http://127.0.0.2:4200/v2"


def test_the_database_has_no_default_password():
    result = compose_config()
    assert result.returncode != 0
    assert "POSTGRES_PASSWORD" in result.stderr


def test_workers_get_the_hubs_token_and_the_proxy_but_reach_the_server_directly():
    given = {"HF_TOKEN": "token", "HF_ENDPOINT": "https://mirror.example", "https_proxy": "http://proxy.example"}
    services = json.loads(compose_config(POSTGRES_PASSWORD="test", NO_PROXY="mine", **given).stdout)["services"]
    for environment in (services["worker"]["environment"], services["worker-gpu"]["environment"]):
        assert given.items() <= environment.items() and environment.get("ALL_PROXY") is None
        assert {"server", "127.0.0.1", "mine"} <= set(environment["no_proxy"].split(","))


def test_only_workers_get_the_key_of_a_models_server_and_a_name_for_the_host():
    services = json.loads(compose_config(POSTGRES_PASSWORD="test", REELCAP_SERVER_KEY="sk-mine").stdout)["services"]
    assert {name for name, service in services.items() if "sk-mine" in str(service)} == {"worker", "worker-gpu"}
    for worker in (services["worker"], services["worker-gpu"]):
        assert worker["environment"]["REELCAP_SERVER_KEY"] == "sk-mine"
        assert re.search("host.docker.internal.{1,4}host-gateway", str(worker["extra_hosts"]))


def test_a_given_password_reaches_the_server_and_the_workers_and_no_command_line():
    result = compose_config(POSTGRES_PASSWORD="stores1", PREFECT_SERVER_API_AUTH_STRING="me:api2")
    services = json.loads(result.stdout)["services"]
    assert services["server"]["environment"]["PREFECT_SERVER_API_AUTH_STRING"] == "me:api2"
    assert services["redis"]["environment"] == {"REDISCLI_AUTH": "stores1"}
    for worker in (services["worker"], services["worker-gpu"]):
        assert worker["environment"]["PREFECT_API_AUTH_STRING"] == "me:api2" and "stores1" not in str(worker)
    for service in services.values():
        assert not re.search("stores1|api2", str([service.get("command"), service.get("healthcheck")]))


def test_the_servers_command_makes_one_password_keeps_it_and_prefers_a_given_one(tmp_path):
    *shell, script = json.loads(compose_config(POSTGRES_PASSWORD="test").stdout)["services"]["server"]["command"]
    script = script.replace("$$", "$").replace("/secrets/", "./")
    script = script.replace("prefect server start --no-services", "printenv PREFECT_SERVER_API_AUTH_STRING")

    def start(given=""):
        environment = {"PATH": f"{PROGRAMS}:{os.defpath}", "PREFECT_SERVER_API_AUTH_STRING": given}
        return subprocess.run([*shell, script], cwd=tmp_path, env=environment, capture_output=True, text=True).stdout

    (tmp_path / "password").mkdir()
    assert start() == ""  # with no password there is no server
    (tmp_path / "password").rmdir()
    assert re.fullmatch("reelcap:[0-9a-f]{32}\n", made := start())
    assert (start("me:mine"), start(), (tmp_path / "password").read_text()) == ("me:mine\n", made, made)


def test_the_guide_copies_the_results_from_the_worker_that_each_profile_starts():
    guide = (ROOT / "docs/guides/serve.md").read_text()
    copies = re.findall(r"docker compose (?:--profile (\w+) )?cp ([\w-]+):(\S+)", guide)
    assert [profile for profile, _, _ in copies] == ["", "gpu"]
    for profile, name, folder in copies:
        service = json.loads(compose_config(profile, POSTGRES_PASSWORD="test").stdout)["services"][name]
        assert {volume["target"]: volume["source"] for volume in service["volumes"]}[folder] == "runs"
        assert f"--scale {name}=0" not in re.search(rf"docker compose (--profile )?{profile} ?up[^`]*", guide)[0]
