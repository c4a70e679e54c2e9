"""Write report.html. Its curves can also be had alone."""

from pathlib import Path

import numpy as np

from data.atomic import write_text
from data.text.language import is_english
from pipeline.baselines import LABELS, drawn_reference
from pipeline.metrics.bootstrap import intervals
from pipeline.report.charts import lay_out
from pipeline.report.curves import curves
from pipeline.report.pages import in_base64, render
from pipeline.report.records import GalleryItem, History, Report
from pipeline.report.wording import Wording, wording_of


def curves_svg(history: History) -> str:
    """The report's curves side by side, as one picture."""
    return render("curves.svg.j2", charts=[lay_out(curve) for curve in curves(history)])


def write_report(path: Path, report: Report) -> None:
    split_notes = [note for split in report.splits.values() for note in split.scores.notes]
    page = render(
        "report.html.j2",
        title=report.title,
        report=report,
        notes=list(dict.fromkeys([*report.notes, *split_notes])),
        failed=report.failed,
        labels=LABELS,
        intervals={name: intervals(split.scores.per_video) for name, split in report.splits.items()},
        charts=[lay_out(curve) for curve in curves(report.history)],
        wording=_wording(report),
        clips=[_clip(item) for item in report.gallery],
    )
    write_text(path, page)


def _wording(report: Report) -> dict[str, Wording]:
    """One reference for each clip, so that both columns count as many sentences."""
    items = [item for item in report.gallery if item.references]
    if not items:
        return {}
    drawn = [item.references[drawn_reference(item.id, item.references)] for item in items]
    english = all(is_english(split.scores.language) for split in report.splits.values())
    return {"Model": wording_of([item.caption for item in items], english), "References": wording_of(drawn, english)}


def _clip(item: GalleryItem) -> dict[str, object]:
    return {
        "id": item.id,
        "caption": item.caption,
        "references": list(item.references),
        **({"label": "not scored", "cider": 0} if item.cider is None else {"cider": round(float(item.cider), 1)}),
        "filmstrip": in_base64(item.filmstrip) if item.filmstrip else None,
        "words": list(item.words),
        "attention": _attention_rows(item.attention) if item.attention is not None and item.attention.size else None,
        "gates": None if item.gates is None else np.nan_to_num(np.array(item.gates, float)).round(2).tolist(),
    }


def _attention_rows(attention: np.ndarray) -> list[str]:
    """A byte for each step, scaled so that each word's strongest step is 255."""
    weights = np.nan_to_num(attention.astype(np.float64))
    shades = 255 * weights / np.maximum(weights.max(axis=1, keepdims=True), 1e-12)
    return [in_base64(row.tobytes()) for row in shades.round().clip(0, 255).astype(np.uint8)]
