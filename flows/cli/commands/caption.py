"""`reelcap caption`"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flows.cli.options import (
    Cache,
    Json,
    Overrides,
    OverwriteFiles,
    Plugins,
    Redo,
    Scenes,
    Subtitles,
    Write,
    console,
    print_json,
)
from flows.display.console import notices

if TYPE_CHECKING:
    from pipeline.captioning.results import Captioned
    from pipeline.library.job import CaptionJob
    from pipeline.library.outputs import Outputs

DEFAULT_OUT = Path("captions")


def caption(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="[RUN_DIR] VIDEO_OR_DIR...", help="A finished run, if any; then videos and folders."),
    ],
    prompt: Annotated[str | None, typer.Option(metavar="TEXT", help="Without a run: what to ask for.")] = None,
    n_best: Annotated[int, typer.Option(metavar="N", help="Give the N best captions with their probabilities.")] = 1,
    scenes: Scenes = False,
    window: Annotated[float | None, typer.Option(metavar="SECONDS", help="Caption each window of this length.")] = None,
    write: Write = None,
    subtitles: Subtitles = None,
    explain: Annotated[bool, typer.Option("--explain", help="Draw what the model looked at, as PNG.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where files go, if not in captions/. Adds a page of them all.")
    ] = None,
    overwrite: OverwriteFiles = False,
    category: Annotated[str | None, typer.Option(help="The videos' category, for a model that takes one.")] = None,
    overrides: Overrides = None,
    cache: Cache = None,
    json: Json = False,
    plugins: Plugins = None,
    redo: Redo = None,
) -> None:
    """Caption videos with a finished run's model or, without one, the pretrained captioner."""
    from data.atomic import require_folder
    from pipeline.cache.folders import cache_folder
    from pipeline.captioning.paths import output_names, video_places
    from pipeline.library.job import caption_job
    from pipeline.library.outputs import Outputs
    from pipeline.plugins import load_plugins
    from pipeline.runs.recognise import run_and_videos

    load_plugins(plugins or ())
    run, given = run_and_videos(paths)
    places, folder = video_places(given), out or DEFAULT_OUT
    forms = [*(write or ()), *([subtitles] if subtitles else ()), *(["html"] if out else ())]
    if forms or explain:
        require_folder(folder)
    job = caption_job(
        run,
        cache_folder(cache),
        overrides=overrides or (),
        prompt=prompt,
        window_seconds=window,
        scenes=scenes,
        for_subtitles=bool(subtitles),
        n_best=n_best,
        category=category,
        redo=redo,
    )
    outputs = Outputs(job, places, folder, forms, overwrite)
    for note in job.notes:
        notices.print(note, style="yellow")
    pictures = {video: folder / name for video, name in output_names(list(places)).items() if explain}
    _caption(job, list(places), outputs, pictures, quietly=json)
    written = outputs.finish()
    for note in outputs.notes:
        notices.print(note, style="yellow")
    if written:
        notices.print(f"Wrote {', '.join(written)}")
    if json:
        print_json(outputs.rows)
    if outputs.failures:
        raise typer.Exit(2)


def _caption(job: CaptionJob, videos: list[Path], outputs: Outputs, pictures: dict[Path, Path], quietly: bool) -> None:
    from flows.display.bars import bar
    from pipeline.devices.gpus import one_gpu
    from pipeline.library.remembered import recall_unread
    from pipeline.library.work import each_video, forget_model, in_groups

    outputs.add(*(earlier := [] if pictures else recall_unread(job, videos)))  # so that no table ever shrinks
    if earlier:
        notices.print(f"{len(earlier):,} of {len(videos):,} videos were captioned before, and are not done again.")
    needs_model = len(earlier) < len(videos)
    with one_gpu(job.machine.device if needs_model else "cpu"), bar("caption") as update:

        def show(part: Captioned | None = None) -> None:
            place = f", at {part.end_seconds:.0f} s of {part.video.name}" if part and job.cutting else ""
            update(len(outputs.done), len(videos), f"{len(outputs.done):,} of {len(videos):,} videos{place}")
            if part and not quietly:
                _print(part, job)

        try:
            show()
            for group in in_groups(videos, job):
                for video in each_video(job, group, pictures, show):
                    if failure := video.failure:
                        notices.print(f"{failure.path}: {failure.reason.rstrip('.')}.", style="red")
                    if video.video not in outputs.done:
                        outputs.add(video)
                    show()
        finally:
            forget_model()
            outputs.write_tables()


def _print(result: Captioned, job: CaptionJob) -> None:
    """At a terminal, through the console that draws the bar, or the two would write over each other."""
    printer, ranked = notices if console.is_terminal and notices.is_terminal else console, job.n_best > 1
    time = f" {result.start_seconds:.1f}-{result.end_seconds:.1f} s" if job.cutting else ""
    printer.print(f"{result.video}{time}:{'' if ranked else ' ' + result.caption}")
    for candidate in result.candidates if ranked else ():
        printer.print(f"  {candidate.probability:9.3g}  {candidate.text}")
    if result.picture:
        notices.print(f"Wrote {result.picture}")
