"""What `--dry-run` foretells, against what the real command then takes. Each starts from a cache with only weights.

python -m benchmarks.estimates laptop-sbat best caption --videos DIR --captions FILE
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from reelcap.pipeline.storage.folders import WEIGHTS_FOLDER, cache_folder

REELCAP = str(Path(sys.executable).with_name("reelcap"))


def timed(command: list[str]) -> tuple[float, str]:
    start = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return time.perf_counter() - start, result.stdout


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def row(name: str, arguments: list[str], weights: Path, keep: Path | None) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        (cache := (keep / name if keep else Path(scratch)) / "cache").mkdir(parents=True)
        (cache / WEIGHTS_FOLDER).symlink_to(weights)
        command = [REELCAP, *arguments, "--cache", str(cache), "--out", str(cache.with_name("out"))]
        trial, printed = timed([*command, "--dry-run", "--json"])
        foretold = json.loads(printed)
        before = bytes_in(cache.parent)
        print(name, foretold["stage_seconds"], file=sys.stderr)
        seconds = timed(command)[0]
        disk = bytes_in(cache.parent) - before
    times = f"{foretold['seconds']:.0f} s | {seconds:.0f} s | {foretold['seconds'] / seconds:.2f}"
    sizes = f"{foretold['disk_bytes'] / 1e6:.2f} MB | {disk / 1e6:.2f} MB | {foretold['disk_bytes'] / disk:.2f}"
    return f"| `{name}` | {foretold['videos']} | {trial:.0f} s | {times} | {sizes} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("presets", nargs="+", help="or `caption`, for that command without a run")
    parser.add_argument("--videos", required=True)
    parser.add_argument("--captions")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument(
        "--weights", type=Path, help="a cache that `reelcap fetch` has filled; by default the usual one"
    )
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the runs")
    options = parser.parse_args()

    (weights := cache_folder(options.weights) / WEIGHTS_FOLDER).mkdir(parents=True, exist_ok=True)
    print("| | Videos | The dry run | Time foretold | Taken | Ratio | Disk foretold | Taken | Ratio |")
    print("|---" * 9 + "|")
    for name in options.presets:
        arguments = ["run", name, "--videos", options.videos, "--captions", options.captions]
        arguments = ["caption", options.videos] if name == "caption" else arguments
        arguments += [f"--set={one}" for one in options.set]
        print(row(Path(name).stem, arguments, weights, options.keep), flush=True)


if __name__ == "__main__":
    main()
