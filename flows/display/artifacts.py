"""What a run shows in the Prefect UI. Nothing is made outside a run, or for an embedded server, which has no UI."""

import base64
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeVar
from uuid import UUID

from prefect.artifacts import Artifact, MarkdownArtifact, ProgressArtifact
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import ArtifactUpdate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.context import FlowRunContext

from reelcap.data.errors import printable
from reelcap.flows.display.outbox import outbox
from reelcap.flows.display.run_log import in_form_words, watched
from reelcap.pipeline.captioning.results import Captioned
from reelcap.pipeline.evaluation.score_table import metrics_in
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.plan import Failure
from reelcap.pipeline.runs.publish import Results, filmstrip_of
from reelcap.pipeline.runs.report.charts import EpochRecords
from reelcap.pipeline.runs.report.run_report import curves_svg
from reelcap.pipeline.storage.folders import CAPTIONS
from reelcap.pipeline.storage.sealed import Output, read

SAMPLES = 8
MOST_ROWS = 500
T = TypeVar("T")
_ESCAPES = str.maketrans({mark: "\\" + mark for mark in "\\`*_[]<>|~#&!$"})

_created: dict[tuple[UUID, str | None], UUID] = {}
"""The id of each artifact that has been made, by its flow run and its key."""


def show_progress(label: str, share: float, description: str) -> None:
    """Show a progress bar at `share`, from 0 to 1."""
    percent = round(100 * min(share, 1.0), 1)
    _show(ProgressArtifact(progress=percent, key=_key("progress", label), description=as_text(description)))


def show_table(
    key: str, description: str, header: Sequence[str], rows: Iterable[Sequence[object]], notes: Sequence[str] = ()
) -> None:
    """Show a table of at most `MOST_ROWS` rows, with a paragraph below it for each note."""
    lines = [_table_line(header), _table_line(["---" for _ in header])]
    lines += [_table_line(row) for row in islice(rows, MOST_ROWS)]
    paragraphs = [as_text(in_form_words(note)) for note in notes]
    _show_markdown(key, description, "\n\n".join(["\n".join(lines), *paragraphs]))


def show_scores(name: str, results: Results) -> None:
    """Show a model's table of scores, with its notes and advice."""
    metrics = metrics_in(results.score_rows)
    rows = []
    for row in results.score_rows:
        label = f"{row.split}, {row.label}" if row.kind == "baseline" else row.label
        videos = f"{row.videos} of {results.videos[row.split]['expected']}" if row.kind == "model" else ""
        rows.append([label, videos, *row.cells(metrics)])
    notes = [*results.notes, *results.advice, f"The report is {results.folder / 'report.html'}"]
    show_table(_key("scores", name), f"Scores of {name}", ["Split", "Videos", *metrics], rows, notes)


def show_samples(name: str, corpus: Corpus, predictions: Output, cache: Path) -> None:
    """Show a few captions of the last split that was predicted, each with its frames and a reference."""
    if not watched():
        return
    split, entries = list(read(predictions, CAPTIONS).items())[-1]
    shown = []
    for clip in _evenly_spaced(corpus.clips[split]):
        reference = [f"A reference: {text}" for text in clip.captions[:1]]
        strip = filmstrip_of(clip.id, entries[clip.id], corpus, cache)
        shown.append(_beside_frames(entries[clip.id]["caption"], strip, clip.id, *reference))
    _show_markdown(_key("captions", name), f"Some captions of the {split} split", "\n\n".join(shown))


def show_failures(failures: Sequence[Failure]) -> None:
    """Show a table of the videos that failed, if any did."""
    if failures:
        rows = [(failure.path, failure.reason) for failure in failures]
        show_table("failed-videos", f"Videos that failed: {len(rows)}", ["Video", "Reason"], rows)


def show_curves(name: str, history: EpochRecords) -> None:
    """Show a model's training curves."""
    if watched():
        show_picture(_key("curves", name), f"Training of {name}", curves_svg(history).encode(), "image/svg+xml")


def show_picture(key: str, description: str, picture: bytes, media_type: str) -> None:
    """Show a picture. It goes in Markdown, since an image artifact prints its address, which here is all its bytes."""
    _show_markdown(key, description, _image(picture, media_type, description))


def show_captions(parts: Sequence[Captioned], rows: Sequence[Mapping[str, object]], file: Path) -> None:
    """Show a library's table of captions, and a few of them with their frames. `file` holds them all."""
    if not (rows and watched()):
        return
    columns = [name for name in ("video", "start", "end", "caption") if name in rows[0]]
    header = [name.capitalize() for name in columns]
    cells = ([row[name] for name in columns] for row in rows)
    show_table("captions", f"Captions written: {len(rows)}", header, cells, [f"All are in {file}"])
    shown = []
    for part in _evenly_spaced(parts):
        start, end = part.span
        shown.append(_beside_frames(part.caption, part.filmstrip, f"{part.video.name}, {start:.1f} to {end:.1f} s"))
    _show_markdown("captions-and-frames", "Some captions, with their frames", "\n\n".join(shown))


def as_text(text: str) -> str:
    """Markdown that shows just this text, on one line: no tag, picture or table cell of its own."""
    return printable(" ".join(text.split())).translate(_ESCAPES)


def _table_line(cells: Sequence[object]) -> str:
    """One row of a Markdown table."""
    return f"| {' | '.join(as_text(str(cell)) for cell in cells)} |"


def _key(*words: str) -> str:
    """An artifact's key, made of these words. Prefect allows only lower-case letters, digits and dashes."""
    return "-".join(re.findall(r"[a-z0-9]+", " ".join(words).lower()))


def _evenly_spaced(items: Sequence[T]) -> Sequence[T]:
    """A few items from all through the sequence, so that they are neither the best nor the worst."""
    return items[:: max(1, len(items) // SAMPLES)][:SAMPLES]


def _beside_frames(caption: str, filmstrip: bytes | None, *details: str) -> str:
    """Markdown for one clip: its caption as a heading, its frames, and a line of details."""
    frames = [_image(filmstrip, "image/jpeg", "Frames")] if filmstrip else []
    return "\n\n".join([f"#### {as_text(caption)}", *frames, " · ".join(map(as_text, details)), "---"])


def _image(picture: bytes, media_type: str, description: str) -> str:
    """Markdown that holds a picture in itself."""
    return f"![{as_text(description)}](data:{media_type};base64,{base64.b64encode(picture).decode()})"


def _show_markdown(key: str, description: str, markdown: str) -> None:
    _show(MarkdownArtifact(markdown=markdown, key=key, description=as_text(description)))


def _show(artifact: Artifact) -> None:
    """Send an artifact to the UI. A second one with the same key, in the same flow run, takes the first one's place."""
    run = FlowRunContext.get()
    if not (run and run.flow_run and watched()):
        return
    run_id = run.flow_run.id
    name = run_id, artifact.key
    this_artifact = {"flow_run_id": {"any_": [run_id]}, "key": {"any_": [artifact.key]}}

    def send() -> None:
        with get_client(sync_client=True) as client:
            if name not in _created:  # a run that is resumed may have made it in an earlier process
                same = ArtifactFilter.model_validate(this_artifact)
                for earlier in client.read_artifacts(artifact_filter=same):
                    _created[name] = earlier.id
            if name in _created:
                update = ArtifactUpdate(data=artifact.format(), description=artifact.description)
                client.update_artifact(_created[name], update)
            else:
                _created[name] = artifact.create().id  # type: ignore[union-attr]  # a coroutine only in async code

    outbox.post(send, topic=name)
