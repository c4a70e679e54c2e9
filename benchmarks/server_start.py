"""A new process's first flow, on our embedded server and on Prefect's own: python -m benchmarks.server_start"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.pairs import compare, print_table

PROGRAM = "import flows; from {} import flow; flow(name='nothing')(lambda: None)()"


def first_flow(decorators: str) -> None:
    """In a home of its own, as each of several jobs needs, since they cannot share a database."""
    with tempfile.TemporaryDirectory() as home:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        environment |= {"PREFECT_HOME": home, "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300"}
        command = [sys.executable, "-c", PROGRAM.format(decorators)]
        subprocess.run(command, env=environment, check=True, capture_output=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=3)
    pairs = parser.parse_args().pairs
    theirs = partial(first_flow, "prefect")
    ours = partial(first_flow, "reelcap.flows.server.decorators")
    print_table([compare("A process that runs one empty flow", theirs, ours, pairs, warm_up=pairs > 1)])
