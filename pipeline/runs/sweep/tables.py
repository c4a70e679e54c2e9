"""A sweep's summary as Markdown, LaTeX and CSV."""

import csv
import io
import re

from reelcap.data.text.cells import guarded
from reelcap.pipeline.runs.sweep.summary import Summary, SweepRow, with_interval

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}"}
_LATEX |= {char: f"\\{char}" for char in "&%$#_{}"}


def cells(summary: Summary) -> list[list[str]]:
    """The table as text: the header's cells, and then each row's."""
    lines = [[summary.curve or "Model", *summary.metrics, "CIDEr gain (95% interval)"]]
    for row in summary.rows:
        name = " ".join(row.name.split())
        if row.failed:
            lines.append([name, *("" for _ in summary.metrics), "failed"])
        else:
            gain = with_interval(row.gain) if row.gain else "baseline"
            lines.append([name, *(_figure(row, metric) for metric in summary.metrics), gain])
    return lines


def _figure(row: SweepRow, metric: str) -> str:
    """One cell, such as "41.2 ± 0.8 [42.9]": the mean, its deviation over the seeds, and the paper's figure."""
    text = f"{row.mean(metric):.1f}"
    if row.spread(metric) is not None:
        text += f" ± {row.spread(metric):.1f}"
    if metric in row.paper:
        text += f" [{row.paper[metric]}]"
    return text


def markdown(summary: Summary) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_<|&]|\](?=\())", r"\\\1", text)

    header, *lines = ("| " + " | ".join(map(escaped, line)) + " |" for line in cells(summary))
    rule = "|---" * (len(summary.metrics) + 2) + "|"
    return "\n".join([f"# {escaped(summary.title)}", "", header, rule, *lines, "", *map(escaped, summary.notes), ""])


def latex(summary: Summary) -> str:
    """The table in LaTeX, with the notes for a paper's reader as its caption. It needs the booktabs package."""

    def escaped(text: str) -> str:
        return text.translate(str.maketrans(_LATEX))

    header, *lines = (" & ".join(map(escaped, line)) + r" \\" for line in cells(summary))
    notes = [note for note in summary.notes if note not in summary.warnings]
    caption = escaped(" ".join([f"{summary.title}.", *notes]))
    columns = "l" + "c" * (len(summary.metrics) + 1)
    opening = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{columns}}}"]
    body = [r"\toprule", header, r"\midrule", *lines, r"\bottomrule"]
    return "\n".join([*opening, *body, r"\end{tabular}", r"\end{table}", ""])


def comma_separated(summary: Summary) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    columns = [f"{metric}{kind}" for metric in summary.metrics for kind in ("", " deviation", " in the paper")]
    writer.writerow([summary.curve or "model", *columns, "CIDEr gain", "gain low", "gain high", "notes", "failed"])
    for row in summary.rows:
        figures: list[float | None] = []
        for metric in summary.metrics:
            if row.failed:
                figures += [None, None, None]
            else:
                figures += [row.mean(metric), row.spread(metric), row.paper.get(metric)]
        figures += row.gain if row.gain else [None, None, None]
        rounded = ["" if figure is None else round(figure, 3) for figure in figures]
        writer.writerow([guarded(row.name), *rounded, " ".join(summary.notes), row.failed])
    return text.getvalue()
