"""Time two ways of doing one thing in alternation, so that a change in the machine's load hits both."""

import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

Work = Callable[[], object]


@dataclass(frozen=True)
class Comparison:
    work: str
    baseline_seconds: list[float]
    our_seconds: list[float]

    @property
    def ratios(self) -> list[float]:
        return [theirs / ours for theirs, ours in zip(self.baseline_seconds, self.our_seconds, strict=True)]

    def row(self) -> str:
        theirs = statistics.median(self.baseline_seconds)
        ours = statistics.median(self.our_seconds)
        spread = f"{min(self.ratios):.2f} to {max(self.ratios):.2f}"
        return f"| {self.work} | {theirs:.3g} s | {ours:.3g} s | {statistics.median(self.ratios):.2f}x | {spread} |"


def seconds(work: Work) -> float:
    """The wall time of `work`, which must wait for its own GPU work before it returns."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(work: str, baseline: Work, ours: Work, pairs: int = 3, warm_up: bool = True) -> Comparison:
    if warm_up:
        baseline()
        ours()
    timed = [(seconds(baseline), seconds(ours)) for _ in range(pairs)]
    return Comparison(work, [pair[0] for pair in timed], [pair[1] for pair in timed])


def print_table(comparisons: Iterable[Comparison]) -> None:
    print("| Work | Baseline | Reelcap | Median ratio | Range |\n|---|---|---|---|---|", flush=True)
    for comparison in comparisons:
        print(comparison.row(), flush=True)
