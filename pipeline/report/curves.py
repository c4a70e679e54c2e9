"""Training curves: which figures of the history are plotted."""

import math
from dataclasses import dataclass

from pipeline.report.records import History

_TITLES = {
    "loss": "Training loss",
    "val_cider": "Validation CIDEr",
    "reward": "Reward",
    "skipped": "Share of samples skipped",
}


@dataclass(frozen=True)
class Curve:
    title: str
    stages: dict[str, list[tuple[int, float]]]  # (epochs since the start of step 1, value)


def curves(history: History) -> list[Curve]:
    found = []
    for key, title in _TITLES.items():
        stages: dict[str, list[tuple[int, float]]] = {}
        for epoch, record in enumerate(history, start=1):
            if record.get(key) is not None and math.isfinite(record[key]):
                stages.setdefault(record["stage"], []).append((epoch, float(record[key])))
        if stages:
            found.append(Curve(title, stages))
    return found
