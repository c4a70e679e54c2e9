"""The CPU time of the whole chain on `reelcap.testing.tiny_dataset`, after imports and with all its processes.

python -m benchmarks.tiny
"""

import tempfile
import time
from pathlib import Path

import psutil
import torch  # noqa: F401

import reelcap
from reelcap.testing import TinyRun, tiny_dataset


def cpu_seconds() -> float:
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:4]) for process in family)


def flow(folder: Path) -> dict[str, float]:
    data = tiny_dataset(folder)
    return reelcap.end_to_end("tiny", data.captions, data.videos, folder / "run", cache=folder / "cache")[""].scores[
        "test"
    ]


def main() -> None:
    reelcap.end_to_end  # noqa: B018  # which imports it
    print("| Work | CPU time | Time | Test BLEU-4 |\n|---|---|---|---|")
    for work, run in {
        "The flow, with the start of its server": flow,
        "The flow again, in another folder": flow,
        "The tasks as plain functions": lambda folder: TinyRun(folder).scores.scores["test"],
    }.items():
        with tempfile.TemporaryDirectory() as folder:
            cpu = cpu_seconds()
            start = time.perf_counter()
            bleu = run(Path(folder))["BLEU-4"]
            print(f"| {work} | {cpu_seconds() - cpu:.1f} s | {time.perf_counter() - start:.1f} s | {bleu:.0f} |")


if __name__ == "__main__":
    main()
