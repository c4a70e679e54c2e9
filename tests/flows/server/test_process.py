"""Our embedded server, which is put together from parts of Prefect that are not public."""

import subprocess
import sys

import pytest

PROGRAM = """
import sqlite3, sys, tempfile
from contextlib import closing
from pathlib import Path

stdout = sys.stdout, sys.stdout.errors
import reelcap
from reelcap.flows import tasks

preset, videos, captions, cache = sys.argv[1:]
assert len(tasks.check_dataset(captions, videos, Path(cache)).clips) == 12
flows = reelcap.extract, reelcap.extract.with_options(name="mine")
assert [flow(preset, videos, "steps=4", cache).cached for flow in flows] == [12, 12]
assert (sys.stdout, sys.stdout.errors) == stdout and "reelcap.flows.cli" not in sys.modules

(database,) = Path(tempfile.gettempdir()).glob("reelcap-prefect-*/prefect.db")
with closing(sqlite3.connect(database)) as connection:
    assert connection.execute("select state_type from flow_run").fetchall() == [("COMPLETED",)] * 2
"""


@pytest.mark.slow
def test_tasks_and_flows_called_from_python_share_one_server_that_leaves_nothing(tiny, tmp_path, environment):
    """Prefect's own stand-in is given no time to start, as on a machine that is too busy for it."""
    environment |= {"PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "0"}
    command = [sys.executable, "-P", "-c", PROGRAM, tiny.preset, tiny.videos, tiny.captions, tiny.cache]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert "Traceback" not in done.stderr
    assert not list((tmp_path / "tmp").glob("reelcap-prefect-*"))
