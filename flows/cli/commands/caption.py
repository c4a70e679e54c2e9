"""`reelcap caption`"""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reelcap.flows.cli.options import (
    Cache,
    DryRun,
    Frames,
    Json,
    Match,
    ModelName,
    ModelServer,
    Overrides,
    OverwriteFiles,
    Plugins,
    Prompt,
    Redo,
    Scenes,
    Speech,
    Subtitles,
    Write,
    console,
    print_json,
)
from reelcap.flows.cli.results import print_cost
from reelcap.flows.display.console import notices

if TYPE_CHECKING:
    from reelcap.pipeline.captioning.loaded_backend import SavePicture
    from reelcap.pipeline.captioning.request import CaptionRequest
    from reelcap.pipeline.captioning.results import Captioned
    from reelcap.pipeline.library.outputs import Outputs

DEFAULT_OUT = Path("captions")


def caption(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="[RUN_DIR|URL] VIDEO_OR_DIR...", help="A finished run, if any; then videos and folders."
        ),
    ],
    model: ModelName = None,
    server: ModelServer = None,
    prompt: Prompt = None,
    frames: Frames = None,
    n_best: Annotated[int, typer.Option(metavar="N", help="Give the N best captions with their probabilities.")] = 1,
    scenes: Scenes = False,
    window: Annotated[float | None, typer.Option(metavar="SECONDS", help="Caption each window of this length.")] = None,
    speech: Speech = False,
    match: Match = False,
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
    dry_run: DryRun = False,
) -> None:
    """Caption videos with the pretrained captioner, another model, a server, or a finished run's model."""
    from reelcap.data.atomic import require_folder
    from reelcap.pipeline.captioning.backends.model import choose_model
    from reelcap.pipeline.captioning.backends.settings import Choice
    from reelcap.pipeline.captioning.request import caption_request
    from reelcap.pipeline.devices.gpus import one_gpu
    from reelcap.pipeline.library.cost import announce_cost
    from reelcap.pipeline.library.dry_run import dry_caption
    from reelcap.pipeline.library.outputs import library_outputs
    from reelcap.pipeline.library.paths import find_library, run_and_videos
    from reelcap.pipeline.library.sidecars import picture_saver
    from reelcap.pipeline.needs import obtain_for_search
    from reelcap.pipeline.settings.plugins import load_plugins
    from reelcap.pipeline.storage.folders import cache_folder

    load_plugins(plugins or ())
    run, videos = run_and_videos(paths, cache)
    library = find_library(videos)
    folder = out or DEFAULT_OUT
    forms = _forms(write, subtitles, page=bool(out), pictures=explain)
    if forms:
        require_folder(folder)  # before any download
    choice = Choice(run, model, server, prompt, frames, overrides or ())
    cache = cache_folder(cache)
    request_for = partial(
        caption_request,
        window_seconds=window,
        scenes=scenes,
        for_subtitles=bool(subtitles),
        n_best=n_best,
        category=category,
        redo=redo,
        speech=speech,
    )
    if dry_run:
        for note in library.notes:
            notices.print(note, style="yellow")
        print_cost(dry_caption(choice, request_for, library.videos, forms, cache, speech, match), cache, folder, json)
        return
    request = request_for(choose_model(choice, cache))
    if match:
        obtain_for_search(request.model.settings.extract, cache)
    with library_outputs(request, library, folder, forms, overwrite) as outputs:
        announce_cost(request, outputs.videos, outputs.left, forms, folder)
        save_picture = picture_saver(request, library, folder, outputs.record) if explain else None
        with one_gpu(request.machine.device if match or outputs.left else "cpu"):
            _caption_here(request, library.videos, outputs, save_picture, quietly=json or match)
            if match:
                _match_here(request, outputs, quietly=json)
    if json:
        print_json(outputs.rows)
    if outputs.failures:
        raise typer.Exit(2)


def _forms(write: Write, subtitles: Subtitles, page: bool, pictures: bool) -> list[str]:
    """The formats of the files that the options ask for."""
    forms: list[str] = list(write or ())
    if subtitles:
        forms.append(subtitles)
    if page:
        forms.append("html")
    if pictures:
        forms.append("png")
    return forms


def _caption_here(
    request: CaptionRequest,
    videos: list[Path],
    outputs: Outputs,
    save_picture: SavePicture | None,
    quietly: bool,
) -> None:
    """Caption the videos in this process and add them to `outputs`. Unless `quietly`, print the captions too."""
    from reelcap.flows.display.bars import bar
    from reelcap.pipeline.captioning.driver import caption_each
    from reelcap.pipeline.captioning.progress import LibraryProgress
    from reelcap.pipeline.captioning.results import Captioned

    with bar("caption") as update:
        progress = LibraryProgress(len(videos), update)
        progress.add(*outputs.done.values())
        # Corrections belong to a video's content, and so are known only at its end.
        print_at_end = outputs.has_corrections
        for result in caption_each(request, videos, save_picture):
            progress.add(result)
            if isinstance(result, Captioned):
                if not quietly and not print_at_end:
                    _print(result, request)
                continue
            for failure in result.failures:
                notices.print(failure.message, style="red")
            if result.video not in outputs.done:
                outputs.add(result)
            if not quietly and print_at_end:
                for part in outputs.done[result.video].parts:
                    _print(part, request)


def _match_here(request: CaptionRequest, outputs: Outputs, quietly: bool) -> None:
    """Measure in this process how well the captions fit their pictures. Unless `quietly`, then print them all."""
    from reelcap.flows.display.bars import bar
    from reelcap.pipeline.library.search.match import find_matches

    with bar("match") as update:
        outputs.add_matches(lambda videos, known: find_matches(request, videos, known, update))
    if not quietly:
        for part in outputs.parts:
            _print(part, request)


def _print(result: Captioned, request: CaptionRequest) -> None:
    """Print a clip's caption, with its times, match, speech and candidates if it has them."""
    # At a terminal it goes through the console that draws the bar, or the two would write over each other.
    printer = notices if console.is_terminal and notices.is_terminal else console
    ranked = request.n_best > 1
    times = f" {result.start_seconds:.1f}-{result.end_seconds:.1f} s" if request.cutting else ""
    line = f"{result.video}{times}:"
    if result.corrected or not ranked:  # else it is the first of the candidates below
        line += f" {result.caption}"
    if result.match is not None:
        line += f" (match {result.match:.3f})"
    printer.print(line)
    if result.speech:
        printer.print(f"  “{result.speech}”")
    if ranked:
        for candidate in result.candidates:
            probability = "" if candidate.probability is None else f"{candidate.probability:.3g}"
            printer.print(f"  {probability:>9}  {candidate.text}")
    if result.picture:
        notices.print(f"Wrote {result.picture}")
