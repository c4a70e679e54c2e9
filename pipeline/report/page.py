"""Write report.html: one file, with its pictures, style and script inside. Its curves can also be had alone."""

import base64
import hashlib
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from data.atomic import write_text
from data.datasets.splits import stable_fraction
from pipeline.metrics.bootstrap import intervals
from pipeline.report.charts import lay_out
from pipeline.report.curves import curves
from pipeline.report.records import GalleryItem, History, Report
from pipeline.report.wording import Wording, wording_of

_TEMPLATES = Path(__file__).with_name("templates")


def curves_svg(history: History) -> str:
    """The report's curves side by side, as one picture."""
    return _pages().get_template("curves.svg.j2").render(charts=[lay_out(curve) for curve in curves(history)])


def _pages() -> Environment:
    pages = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["duration"] = _duration
    return pages


def write_report(path: Path, report: Report) -> None:
    script = (_TEMPLATES / "gallery.js").read_text(encoding="utf-8")
    split_notes = [note for split in report.splits.values() for note in split.scores.notes]
    page = (
        _pages()
        .get_template("report.html.j2")
        .render(
            report=report,
            notes=list(dict.fromkeys([*report.notes, *split_notes])),
            intervals={name: intervals(split.scores.per_video) for name, split in report.splits.items()},
            charts=[lay_out(curve) for curve in curves(report.history)],
            wording=_wording(report),
            clips=[_clip(item) for item in report.gallery],
            script=script,
            script_digest=_base64(hashlib.sha256(script.encode()).digest()),
        )
    )
    # A file name that is not valid UTF-8 reaches here with surrogates in it, which no encoding can write.
    write_text(path, page.encode(errors="replace").decode())


def _wording(report: Report) -> dict[str, Wording]:
    """One reference for each clip, so that both columns count as many sentences. Files often sort them by length."""
    items = [item for item in report.gallery if item.references]
    if not items:
        return {}
    drawn = [item.references[int(stable_fraction(f"reference/{item.id}") * len(item.references))] for item in items]
    return {"Model": wording_of([item.caption for item in items]), "References": wording_of(drawn)}


def _clip(item: GalleryItem) -> dict[str, object]:
    return {
        "id": item.id,
        "caption": item.caption,
        "references": list(item.references),
        "cider": round(float(item.cider), 1),
        "filmstrip": _base64(item.filmstrip) if item.filmstrip else None,
        "words": list(item.words),
        "attention": _attention_rows(item.attention) if item.attention is not None and item.attention.size else None,
        "gates": None if item.gates is None else np.nan_to_num(np.array(item.gates, float)).round(2).tolist(),
    }


def _attention_rows(attention: np.ndarray) -> list[str]:
    """A byte for each step, scaled so that each word's strongest step is 255."""
    weights = np.nan_to_num(attention.astype(np.float64))
    shades = 255 * weights / np.maximum(weights.max(axis=1, keepdims=True), 1e-12)
    return [_base64(row.tobytes()) for row in shades.round().clip(0, 255).astype(np.uint8)]


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    hours, minutes = divmod(int(seconds) // 60, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {int(seconds) % 60} s"
