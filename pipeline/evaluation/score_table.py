"""The table of a run's scores, which the terminal, the Prefect UI and the report each draw in their own way."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from reelcap.pipeline.evaluation.baselines import LABELS

Figures = Mapping[str, float]
"""By metric, times 100."""


@dataclass(frozen=True)
class ScoreRow:
    split: str
    kind: Literal["model", "baseline", "without copies"]
    """`without copies` is the model again, on the clips that repeat no training clip."""
    figures: Figures
    videos: int = 0
    """How many the model was scored on; 0 in a baseline's row."""
    baseline: str = ""

    @property
    def label(self) -> str:
        if self.kind == "baseline":
            return LABELS[self.baseline]
        return self.split if self.kind == "model" else f"{self.split} without copies"

    def cells(self, metrics: Iterable[str]) -> list[str]:
        """Its figure for each metric as text, or an empty text where it has none."""
        return [f"{self.figures[metric]:.1f}" if metric in self.figures else "" for metric in metrics]


def score_rows(
    scores: Mapping[str, Figures],
    scored_videos: Mapping[str, int],
    baselines: Mapping[str, Mapping[str, Figures]],
    copies: Mapping[str, Mapping[str, Mapping]],
) -> list[ScoreRow]:
    """For each split: the model, its baselines, and the model without copies. All are by split, as in metrics.json."""
    rows = []
    for split, figures in scores.items():
        rows.append(ScoreRow(split, "model", figures, scored_videos[split]))
        for name, baseline_figures in baselines.get(split, {}).items():
            rows.append(ScoreRow(split, "baseline", baseline_figures, baseline=name))
        if split in copies and copies[split]["scores"]:
            others = scored_videos[split] - len(copies[split]["clips"])
            rows.append(ScoreRow(split, "without copies", copies[split]["scores"], others))
    return rows


def metrics_in(rows: Iterable[ScoreRow]) -> list[str]:
    """The table's columns: each metric that any of the model's own rows has."""
    return list(dict.fromkeys(metric for row in rows if row.kind == "model" for metric in row.figures))
