import os
import shutil
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    """Real clips and captions that are not ours to ship."""
    if not SHARED.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory):
    """One server for all of these tests, and for the commands that they start."""
    from prefect.settings import PREFECT_API_URL, PREFECT_LOCAL_STORAGE_PATH, temporary_settings
    from prefect.testing.utilities import prefect_test_harness

    storage = {PREFECT_LOCAL_STORAGE_PATH: tmp_path_factory.mktemp("results")}
    with temporary_settings(storage), prefect_test_harness(server_startup_timeout=300):
        yield PREFECT_API_URL.value()


@pytest.fixture(scope="session")
def no_java_path(tmp_path_factory):
    """A PATH on which `java` fails, which spares each run the start of METEOR."""
    folder = tmp_path_factory.mktemp("no-java")
    (folder / "java").symlink_to(shutil.which("false"))
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
