"""docker-compose.yml without Docker: each service's own command and environment, run on loopback."""

import os
import re
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from tests.support.services import Api, eventually, free_port, started

ROOT = Path(__file__).resolve().parents[2]


@contextmanager
def compose_stack(environment, folder):
    """Yields the API, the running services by name, Redis's port, and the password that `.env` would hold."""
    pytest.importorskip("prefect_redis.messaging", reason="needs the service extra")
    if not (redis_server := shutil.which("redis-server")):
        pytest.skip("needs Redis (.ci/services installs it)")
    (folder / "secrets").mkdir()
    postgres, redis, server, health, password = free_port(), free_port(), free_port(), free_port(), secrets.token_hex(8)
    text = re.sub(r"\$\{POSTGRES_PASSWORD.*?\}", password, (ROOT / "docker-compose.yml").read_text())
    for inside, here in {
        "postgres:5432": f"127.0.0.1:{postgres}",
        "redis:6379": f"127.0.0.1:{redis}",
        "HOST: redis": "HOST: 127.0.0.1",
        "exec redis-server -": f"exec {redis_server} - --bind 127.0.0.1 --port {redis}",
        "redis-cli, ping": f"{shutil.which('redis-cli')}, -p, '{redis}', ping",
        "/secrets": str(folder / "secrets"),
        "$$": "$",
        '"6379"': f'"{redis}"',
        "server:4200": f"127.0.0.1:{server}",
        "0.0.0.0": "127.0.0.1",
        "${REELCAP_HOST:-127.0.0.1}": "127.0.0.1",
        "${REELCAP_PORT:-4200}": str(server),
        ":4200/": f":{server}/",
        '"4200"': f'"{server}"',
        ":8080/": f":{health}/",
        '"8080"': f'"{health}"',
        "/opt/reelcap": str(ROOT),
        "/home/reelcap": environment["HOME"],
    }.items():
        assert inside in text
        text = text.replace(inside, here)
    services = yaml.safe_load(text)["services"]

    with ExitStack() as stack:

        def start(name):
            service = services[name]
            its_own = {name: value for name, value in service["environment"].items() if value and "${" not in value}
            one = stack.enter_context(started(service["command"], environment | its_own, folder))
            if check := service.get("healthcheck"):
                eventually(lambda: _succeeds(check["test"][1:], environment | its_own), one)
            return one

        stack.enter_context(_postgres(postgres, password, environment))
        running = {name: start(name) for name in ("redis", "server", "services", "worker")}
        api = Api(f"http://127.0.0.1:{server}/api", (folder / "secrets/password").read_text().strip())
        yield SimpleNamespace(api=api, services=running, redis_port=redis, stores_password=password)


@contextmanager
def _postgres(port, password, environment):
    programs = next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    if not programs:
        pytest.skip("needs PostgreSQL (.ci/services installs it)")
    user = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        if user:
            shutil.chown(folder, "nobody")
        (folder / "password").write_text(password)
        (folder / "password").chmod(0o644)
        options = ["--username=prefect", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--no-locale"]
        subprocess.run([programs, "db", "-EUTF8", *options], cwd=folder, check=True, capture_output=True, **user)
        command = [programs.with_name("postgres"), "-Ddb", "-F", "-h127.0.0.1", f"-p{port}", f"-k{folder}"]
        with started(command, environment, folder, stop=signal.SIGQUIT, **user) as server:
            create = [programs.with_name("createdb"), "-h127.0.0.1", f"-p{port}", "-Uprefect", "prefect"]
            eventually(lambda: _succeeds(create, environment | {"PGPASSWORD": password}), server)
            yield


def _succeeds(command, environment):
    return subprocess.run(command, env=environment | {"no_proxy": "*"}, capture_output=True).returncode == 0
