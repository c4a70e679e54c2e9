"""How long the commands take when they have nothing to compute: `reelcap --help`, and a fully cached run.

python -m benchmarks.commands --videos DIR --captions FILE --cache WARM_CACHE
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.pairs import seconds
from reelcap.flows.server.launch import require_server, server_with_ui

REELCAP = str(Path(sys.executable).with_name("reelcap"))


def run(command: list[str], environment: dict[str, str]) -> str:
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return result.stderr


def row(work: str, command: list[str], environment: dict[str, str], repeats: int) -> str:
    run(command, environment)  # fills whatever the cache lacks
    imports = run(command, environment | {"PYTHONPROFILEIMPORTTIME": "1"})
    torch = any(line.rpartition("|")[2].strip() == "torch" for line in imports.splitlines())
    before = os.times()
    times = [seconds(lambda: run(command, environment)) for _ in range(repeats)]
    after = os.times()
    cpu = (after.children_user + after.children_system - before.children_user - before.children_system) / repeats
    spread = f"{min(times):.2f} to {max(times):.2f}"
    return f"| {work} | {statistics.median(times):.2f} s | {spread} | {cpu:.2f} s | {'yes' if torch else 'no'} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--videos", required=True)
    parser.add_argument("--captions", required=True)
    parser.add_argument("--cache", required=True, help="one that holds this run; else the run is made first")
    parser.add_argument("--preset", default="laptop-sbat")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()

    alone = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    print("| Command | Median | Range | CPU time | Imports torch |\n|---|---|---|---|---|")
    print(row("`reelcap --help`", [REELCAP, "--help"], alone, options.repeats), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        command = [REELCAP, "run", options.preset, "--videos", options.videos, "--captions", options.captions]
        command += ["--cache", options.cache, "--out", f"{scratch}/run"]
        with server_with_ui(Path(scratch, "server"), port=0) as server:
            require_server(server)
            print(row("Cached run, against a running server", command, dict(os.environ), options.repeats), flush=True)
        print(row("Cached run, starting its own server", command, alone, options.repeats))


if __name__ == "__main__":
    main()
