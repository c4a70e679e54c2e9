"""report.html, and all that it shows. Its curves can also be had alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reelcap.pipeline.evaluation.baselines import Baselines
from reelcap.pipeline.evaluation.score_table import ScoreRow, score_rows
from reelcap.pipeline.metrics.bootstrap import intervals
from reelcap.pipeline.metrics.scoring import Scores, said_once
from reelcap.pipeline.runs.report.charts import EpochRecords, curves, lay_out
from reelcap.pipeline.runs.report.pages import in_base64, render
from reelcap.pipeline.runs.report.private_paths import relative_names
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.training.verdicts import went_back


@dataclass(frozen=True)
class SplitResult:
    scores: Scores
    expected: int
    scored: int
    missing: int = 0  # videos with captions and no file
    failed: int = 0  # videos whose file cannot be read
    trained_on: int = 0


@dataclass(frozen=True)
class GalleryItem:
    id: str
    caption: str
    references: Sequence[str]
    cider: float | None  # times 100; None without references
    filmstrip: bytes | None = None  # JPEG
    words: Sequence[str] = ()
    attention: np.ndarray | None = None  # (words, steps)
    gates: Sequence[float] | None = None  # one from 0 to 1 for each word


@dataclass(frozen=True, kw_only=True)
class Report:
    title: str
    splits: Mapping[str, SplitResult]  # by "val" and "test"; the last is the headline
    notes: Sequence[str] = ()
    baselines: Baselines = field(default_factory=Baselines)
    advice: Sequence[str] = ()
    copies: Mapping[str, Mapping[str, Mapping]] = field(default_factory=dict)  # as in metrics.json
    history: EpochRecords = ()
    kept_epoch: int | None = None  # counted from the start of step 1
    training_clips: int = 0
    provenance: Mapping[str, Any] = field(default_factory=dict)  # as in provenance.json
    failed: Mapping[str, str] = field(default_factory=dict)  # the reason, by video
    settings_toml: str = ""
    gallery: Sequence[GalleryItem] = ()


def kept_epoch(history: EpochRecords, settings: Settings, notes: Sequence[str]) -> int | None:
    """The epoch whose weights the model has, counted from the start of step 1. None if it has those it began with."""
    numbered = list(enumerate(history, start=1))
    for phase in ("step 2", "step 1"):
        scores = {number: epoch["val_cider"] for number, epoch in numbered if epoch["stage"] == phase}
        if not scores or went_back(phase, notes):
            continue
        if phase == "step 1" and settings.train.keep_epoch == "last":
            return max(scores)
        return max(scores, key=lambda number: (scores[number], number))  # a tie goes to the later epoch
    return None


def curves_svg(history: EpochRecords) -> str:
    """The report's curves, two in a row, as one picture."""
    return render("curves.svg.j2", charts=[lay_out(curve) for curve in curves(history)])


def report_page(report: Report) -> str:
    split_notes = [note for split in report.splits.values() for note in split.scores.notes]
    names = relative_names(item.id for item in report.gallery)
    finished = [stage["finished"] for stage in report.provenance.get("stages", {}).values() if "finished" in stage]
    return render(
        "report.html.j2",
        title=report.title,
        report=report,
        notes=said_once([*report.notes, *split_notes]),
        failed=report.failed,
        score_rows=_score_rows(report),
        intervals={name: intervals(split.scores.per_video) for name, split in report.splits.items()},
        charts=[lay_out(curve, report.kept_epoch) for curve in curves(report.history)],
        clips=[_gallery_clip(item, names[item.id]) for item in report.gallery],
        date=max(finished, default="").partition("T")[0],
    )


def _score_rows(report: Report) -> list[ScoreRow]:
    scores = {name: split.scores.values for name, split in report.splits.items()}
    scored_videos = {name: split.scored for name, split in report.splits.items()}
    return score_rows(scores, scored_videos, report.baselines.scores, report.copies)


def _gallery_clip(item: GalleryItem, name: str) -> dict[str, object]:
    """A clip as gallery.js reads it."""
    clip: dict[str, object] = {
        "id": name,
        "caption": item.caption,
        "references": list(item.references),
        "cider": 0 if item.cider is None else round(float(item.cider), 1),
        "filmstrip": in_base64(item.filmstrip) if item.filmstrip else None,
        "words": list(item.words),
        "attention": _attention_rows(item.attention) if item.attention is not None and item.attention.size else None,
        "gates": None if item.gates is None else np.nan_to_num(np.array(item.gates, float)).round(2).tolist(),
    }
    if item.cider is None:
        clip["label"] = "not scored"
    return clip


def _attention_rows(attention: np.ndarray) -> list[str]:
    """Each word's attention in base64, with a byte for each step, scaled so that its strongest step is 255."""
    weights = np.nan_to_num(attention.astype(np.float64))
    shades = 255 * weights / np.maximum(weights.max(axis=1, keepdims=True), 1e-12)
    return [in_base64(row.tobytes()) for row in shades.round().clip(0, 255).astype(np.uint8)]
