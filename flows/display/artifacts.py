"""What a run shows in the Prefect UI. Nothing is made outside a run, or for an embedded server, which has no UI."""

import base64
import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from uuid import UUID

from prefect import get_run_logger
from prefect.artifacts import Artifact, ImageArtifact, MarkdownArtifact, update_progress_artifact
from prefect.context import FlowRunContext
from prefect.settings import get_current_settings

from data.errors import printable
from flows.display.outbox import outbox
from pipeline.cache.folders import CAPTIONS, HISTORY
from pipeline.cache.sealed import Output, read
from pipeline.corpus import Corpus
from pipeline.evaluation.baselines import LABELS
from pipeline.report.run_report import curves_svg
from pipeline.runs.publish import Results

SAMPLES = 12
MOST_ROWS = 500


def watched() -> bool:
    return FlowRunContext.get() is not None and get_current_settings().server.ui.enabled


def start_progress(label: str) -> Callable[[float, str], None]:
    """Returns what to tell the share that is done, and a description."""
    created: list[UUID] = []
    _create(
        Artifact(type="progress", data=0.0, key=_key("progress", label), description=as_text(label)), created.append
    )

    def update(share: float, description: str) -> None:
        def send() -> None:
            for artifact in created:
                update_progress_artifact(artifact, 100 * min(share, 1.0), as_text(description))

        if shown:
            outbox.post(send, topic=update)

    shown = watched()
    return update


def show_table(
    key: str, description: str, header: Sequence[str], rows: Iterable[Sequence[object]], notes: Sequence[str] = ()
) -> None:
    lines = [[as_text(str(cell)) for cell in row] for row in [header, *islice(rows, MOST_ROWS)]]
    table = "\n".join(f"| {' | '.join(line)} |" for line in [lines[0], ["---"] * len(header), *lines[1:]])
    markdown = "\n\n".join([table, *map(as_text, notes)])
    _create(MarkdownArtifact(markdown=markdown, key=key, description=as_text(description)))


def show_scores(name: str, results: Results) -> None:
    metrics = list(dict.fromkeys(metric for scores in results.scores.values() for metric in scores))
    rows = [
        [label, videos, *(f"{values[metric]:.1f}" if metric in values else "" for metric in metrics)]
        for split, scores in results.scores.items()
        for label, videos, values in [
            (split, "{scored} of {expected}".format(**results.videos[split]), scores),
            (f"{split} without copies", "", results.copies.get(split, {}).get("scores", {})),
            *((f"{split}, {LABELS[name]}", "", theirs) for name, theirs in results.baselines.get(split, {}).items()),
        ]
        if values
    ]
    notes = [*results.notes, *results.advice, f"The report is {results.folder / 'report.html'}"]
    show_table(_key("scores", name), f"Scores of {name.upper()}", ["Split", "Videos", *metrics], rows, notes)


def show_samples(name: str, corpus: Corpus, predictions: Output) -> None:
    """Evenly spaced through the last split predicted, so that they are not the best or the worst."""
    if watched():
        split = corpus.predicted_splits[-1]
        clips, captions = corpus.clips[split], read(predictions, CAPTIONS)[split]
        some = clips[:: max(1, len(clips) // SAMPLES)][:SAMPLES]
        rows = [(clip.id, captions[clip.id]["caption"], "".join(clip.captions[:1])) for clip in some]
        show_table(_key("captions", name), f"Captions of the {split} split", ["Video", "Caption", "A reference"], rows)


def show_failures(failed: Sequence[tuple[str, str]]) -> None:
    if failed:
        show_table("failed-videos", f"Videos that failed: {len(failed)}", ["Video", "Reason"], failed)


def show_curves(name: str, model: Output) -> None:
    if watched():
        picture = curves_svg(read(model, HISTORY)["epochs"]).encode()
        show_picture(_key("curves", name), f"Training of {name.upper()}", picture, "image/svg+xml")


def show_picture(key: str, description: str, picture: bytes, media_type: str) -> None:
    address = f"data:{media_type};base64,{base64.b64encode(picture).decode()}"
    _create(ImageArtifact(image_url=address, key=key, description=as_text(description)))


def show_captions(rows: Sequence[Mapping[str, object]], file: Path) -> None:
    if rows:
        names = [name for name in ("video", "start", "end", "caption") if name in rows[0]]
        show_table(
            "captions",
            f"Captions written: {len(rows)}",
            [name.capitalize() for name in names],
            ([row[name] for name in names] for row in rows),
            [f"All are in {file}"],
        )


def as_text(text: str) -> str:
    """Markdown that shows just this text, on one line: no tag, picture or table cell of its own."""
    return re.sub(r"[\\`*_\[\]<>|~#&!$]", r"\\\g<0>", printable(" ".join(text.split())))


def _key(*words: str) -> str:
    """Prefect allows only lower-case letters, digits and dashes."""
    return "-".join(re.findall(r"[a-z0-9]+", " ".join(words).lower()))


def _create(artifact: Artifact, on_id: Callable[[UUID], None] = lambda id_: None) -> None:
    if watched():
        outbox.post(lambda: on_id(artifact.create().id))  # type: ignore[union-attr]  # a coroutine only in async code


class RunLog(logging.Handler):
    """Copies the pipeline's notices to the run's log."""

    def emit(self, record: logging.LogRecord) -> None:
        if watched():
            get_run_logger().log(record.levelno, "%s", record.getMessage())
