"""A sweep's summary as Markdown, LaTeX and CSV."""

import csv
import io
import re

from reelcap.data.text.cells import guarded
from reelcap.pipeline.runs.sweep.summary import Row, Summary

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}"}
_LATEX |= {char: f"\\{char}" for char in "&%$#_{}"}


def cells(summary: Summary) -> list[list[str]]:
    """The header, then a line for each row."""
    lines = [[summary.curve or "Model", *summary.metrics, "CIDEr gain (95% interval)"]]
    for row in summary.rows:
        gain = "{:+.1f} ({:+.1f} to {:+.1f})".format(*row.gain) if row.gain else "baseline"
        lines.append([" ".join(row.name.split()), *(_figure(row, metric) for metric in summary.metrics), gain])
    return lines


def _figure(row: Row, metric: str) -> str:
    spread = "" if row.spread(metric) is None else f" ± {row.spread(metric):.1f}"
    return f"{row.mean(metric):.1f}{spread}" + (f" [{row.paper[metric]}]" if metric in row.paper else "")


def markdown(summary: Summary) -> str:
    def text(raw: str) -> str:
        return re.sub(r"([\\`*_<|&]|\](?=\())", r"\\\1", raw)

    header, *lines = ("| " + " | ".join(map(text, line)) + " |" for line in cells(summary))
    rule = "|---" * (len(summary.metrics) + 2) + "|"
    return "\n".join([f"# {text(summary.title)}", "", header, rule, *lines, "", *map(text, summary.notes), ""])


def latex(summary: Summary) -> str:
    """Needs the booktabs package."""

    def text(raw: str) -> str:
        return raw.translate(str.maketrans(_LATEX))

    header, *lines = (" & ".join(map(text, line)) + r" \\" for line in cells(summary))
    caption = text(" ".join([f"{summary.title}.", *(note for note in summary.notes if note not in summary.warnings)]))
    tabular = [rf"\begin{{tabular}}{{l{'c' * (len(summary.metrics) + 1)}}}", r"\toprule", header, r"\midrule", *lines]
    opening = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"]
    return "\n".join([*opening, *tabular, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def comma_separated(summary: Summary) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    columns = [f"{metric}{kind}" for metric in summary.metrics for kind in ("", " deviation", " in the paper")]
    writer.writerow([summary.curve or "model", *columns, "CIDEr gain", "gain low", "gain high", "notes"])
    for row in summary.rows:
        figures = [value for m in summary.metrics for value in (row.mean(m), row.spread(m), row.paper.get(m))]
        rounded = ["" if value is None else round(value, 3) for value in (*figures, *(row.gain or [None] * 3))]
        writer.writerow([guarded(row.name), *rounded, " ".join(summary.notes)])
    return text.getvalue()
