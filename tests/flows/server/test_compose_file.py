import json
import os
import shutil
import subprocess

import pytest

from tests.support.compose_stack import ROOT


def compose_config(**variables):
    own, docker = ROOT / ".venv/compose/bin/docker-compose", shutil.which("docker")
    if own.exists():
        program = [own]
    elif docker and subprocess.run([docker, "compose", "version"], capture_output=True).returncode == 0:
        program = [docker, "compose"]
    else:
        pytest.skip("needs Docker Compose 2")
    command = [*program, "--env-file", os.devnull, "--profile", "gpu", "config", "--format", "json"]
    environment = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ} | variables
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def test_compose_accepts_the_file_and_only_loopback_is_published():
    result = compose_config(POSTGRES_PASSWORD="test")
    assert result.returncode == 0, result.stderr
    services = json.loads(result.stdout)["services"]
    assert set(services) == {"postgres", "redis", "server", "services", "worker", "worker-gpu"}
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == ["127.0.0.1"]
    assert services["worker-gpu"]["command"] == services["worker"]["command"]


def test_there_is_no_default_password():
    result = compose_config()
    assert result.returncode != 0
    assert "POSTGRES_PASSWORD" in result.stderr


def test_workers_get_the_hubs_token_and_the_proxy_but_reach_the_server_directly():
    given = {"HF_TOKEN": "token", "HF_ENDPOINT": "https://mirror.example", "https_proxy": "http://proxy.example"}
    services = json.loads(compose_config(POSTGRES_PASSWORD="test", NO_PROXY="mine", **given).stdout)["services"]
    for environment in (services["worker"]["environment"], services["worker-gpu"]["environment"]):
        assert given.items() <= environment.items() and environment.get("ALL_PROXY") is None
        assert {"server", "127.0.0.1", "mine"} <= set(environment["no_proxy"].split(","))
