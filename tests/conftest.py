import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.support.file_server import serve_files
from tests.support.services import eventually, started
from tests.support.user import user_environment

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
os.environ.pop("MLFLOW_TRACKING_URI", None)  # or every test that trains would add a run to a developer's own server
os.environ.pop("REELCAP_REMOTE_CACHE", None)  # and its stages to their bucket


@pytest.fixture(scope="session")
def shared():
    """Real clips and captions that are not ours to ship."""
    if not SHARED.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory):
    """A server that keeps a history, for the slow tests and the commands that they start."""
    from prefect.events.worker import EventsWorker
    from prefect.settings import PREFECT_API_URL, PREFECT_LOCAL_STORAGE_PATH, temporary_settings
    from prefect.testing.utilities import prefect_test_harness

    EventsWorker.drain_all()  # or that of an earlier test's embedded server would be given this one's events
    storage = {PREFECT_LOCAL_STORAGE_PATH: tmp_path_factory.mktemp("results")}
    with temporary_settings(storage), prefect_test_harness(server_startup_timeout=300):
        yield PREFECT_API_URL.value()


@pytest.fixture
def no_server(request, monkeypatch):
    """Flows run as plain functions, unless the test is a whole journey: a slow one, or one marked `prefect`."""
    from tests.support.no_server import leave_out_prefect

    if not any(map(request.node.get_closest_marker, ("slow", "prefect"))):
        leave_out_prefect(monkeypatch)


@pytest.fixture(scope="session")
def no_java_path(tmp_path_factory):
    """A PATH on which `java` fails, which spares each run the start of METEOR."""
    folder = tmp_path_factory.mktemp("no-java")
    (folder / "java").symlink_to(shutil.which("false"))
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """Shared by all tests, so none may change it."""
    from tests.support.tiny_dataset import write_dataset  # not above, so that the GPU tests run without the decoders

    return write_dataset(tmp_path_factory.mktemp("dataset"))


@pytest.fixture(scope="session")
def first_run(dataset, no_java_path, tmp_path_factory):
    from reelcap.flows.main import end_to_end
    from tests.support.no_server import leave_out_prefect

    folder = tmp_path_factory.mktemp("first")
    shutil.copytree(dataset.videos.parent, folder, dirs_exist_ok=True)
    with pytest.MonkeyPatch.context() as changed:
        changed.setenv("PATH", no_java_path)
        leave_out_prefect(changed)
        end_to_end(str(dataset.preset), [dataset.captions], folder / "videos", folder / "out", cache=folder / "cache")
    return folder


@pytest.fixture(scope="session")
def smolvlm(tmp_path_factory):
    """A tiny checkpoint's folder, which no test may change."""
    pytest.importorskip("peft")
    from tests.support.smolvlm import write_tiny_smolvlm

    return write_tiny_smolvlm(tmp_path_factory.mktemp("smolvlm"))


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


@pytest.fixture
def example_plugin(tmp_path, monkeypatch):
    """A copy of the example outside the checkout. Whatever plug-ins the test loads are forgotten afterwards."""
    from reelcap.extractors.registry import SPECS
    from reelcap.models.registry import CAPTIONERS
    from reelcap.pipeline.settings import plugins
    from reelcap.pipeline.settings.backends import BACKENDS

    monkeypatch.delenv(plugins.VARIABLE, raising=False)
    with patch.dict(CAPTIONERS), patch.dict(SPECS), patch.dict(BACKENDS), patch.dict(plugins._providers):
        yield Path(shutil.copy(Path(__file__).parents[1] / "examples" / "plugin.py", tmp_path / "mine.py"))


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """Also stands in for the hub, with an empty cache of the hub's own."""
    from huggingface_hub import constants

    files = {}
    with serve_files(files) as (address, asked):
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield files, address, asked


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
        from reelcap.pipeline.devices.choice import choose_device

        choose_device("cuda")  # as every run does first
