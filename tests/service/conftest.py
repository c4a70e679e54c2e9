import shutil
import subprocess
import sys

import pytest

from tests.support.services import eventually, started
from tests.support.tiny_run import user_environment, write_tiny_run


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return write_tiny_run(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def environment(tmp_path):
    """Commands run in `tmp_path`, which holds a user's own models.py and data/ that must never be imported."""
    if sys.platform != "linux":
        pytest.skip("looks for processes in /proc")
    (tmp_path / "data").mkdir()
    for name in ("models.py", "data/__init__.py"):
        (tmp_path / name).write_text("raise SystemExit('imported a module of the user')")
    return user_environment(tmp_path)


@pytest.fixture
def offline(tmp_path, environment):
    """What to put before a command to run it in a network of this test's own, which has only loopback."""
    unshare, nsenter, ip, sleep = programs = [shutil.which(name) for name in ("unshare", "nsenter", "ip", "sleep")]
    if not all(programs) or subprocess.run([unshare, "--net", ip, "link"], capture_output=True).returncode:
        pytest.skip("needs iproute2, and the right to make a network namespace")
    script = f"{ip} link set lo up && echo ready && exec {sleep} 3600"
    with started([unshare, "--net", "sh", "-c", script], environment, tmp_path) as holder:
        eventually(lambda: "ready" in holder.output, holder)
        yield [nsenter, f"--target={holder.process.pid}", "--net"]
