"""`reelcap caption`"""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flows.cli.options import Cache, Json, Overrides, Plugins, RunFolder, console, print_json
from flows.display.console import notices

if TYPE_CHECKING:
    from pipeline.captioning.results import Captioned

SUBTITLE_WINDOW_SECONDS = 10.0


class Subtitles(StrEnum):
    srt = "srt"
    vtt = "vtt"


def caption(
    run: RunFolder,
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO_OR_DIR...", help="Videos, and folders of them.")],
    n_best: Annotated[int, typer.Option(metavar="N", help="Give the N best captions with their probabilities.")] = 1,
    window: Annotated[float | None, typer.Option(metavar="SECONDS", help="Caption each window of this length.")] = None,
    subtitles: Annotated[Subtitles | None, typer.Option(help="Write subtitles; windows default to 10 s.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Draw what the model looked at, as PNG.")] = False,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where subtitles and pictures go.")] = Path("captions"),
    category: Annotated[str | None, typer.Option(help="The videos' category, for a model that takes one.")] = None,
    overrides: Overrides = None,
    cache: Cache = None,
    json: Json = False,
    plugins: Plugins = None,
) -> None:
    """Caption videos with a finished run's model."""
    from data.atomic import require_folder
    from pipeline.captioning.card import ModelCard, model_folder
    from pipeline.plugins import load_plugins

    load_plugins(plugins or ())
    for note in ModelCard.load(model_folder(run)).notes:
        notices.print(note, style="yellow")
    if subtitles or explain:
        require_folder(out)

    from pipeline.caption import Captioned, caption_videos

    window = SUBTITLE_WINDOW_SECONDS if subtitles and window is None else window
    done, failed = [], 0
    for result in caption_videos(
        run,
        videos,
        n_best=n_best,
        window_seconds=window,
        category=category,
        explain_to=out if explain else None,
        overrides=overrides or (),
        cache=cache,
        plugins=plugins or (),
    ):
        if isinstance(result, Captioned):
            done.append(result)
            if not json:
                _print(result, bool(window), n_best > 1)
        else:
            failed += 1
            notices.print(f"{result.path}: {result.reason.rstrip('.')}.", style="red")
    if subtitles:
        _write_subtitles(done, subtitles, out)
    if json:
        print_json([result.row(bool(window), n_best > 1) for result in done])
    if failed:
        raise typer.Exit(2)


def _print(result: Captioned, timed: bool, ranked: bool) -> None:
    time = f" {result.start_seconds:.1f}-{result.end_seconds:.1f} s" if timed else ""
    console.print(f"{result.video}{time}:{'' if ranked else ' ' + result.caption}")
    for candidate in result.candidates if ranked else ():
        console.print(f"  {candidate.probability:9.3g}  {candidate.text}")
    if result.picture:
        notices.print(f"Wrote {result.picture}")


def _write_subtitles(results: list[Captioned], form: Subtitles, out: Path) -> None:
    from data.atomic import write_text
    from pipeline.captioning.paths import output_names
    from pipeline.captioning.subtitles import subtitles

    for video, name in output_names(list(dict.fromkeys(result.video for result in results))).items():
        cues = [(r.start_seconds, r.end_seconds, r.caption) for r in results if r.video == video]
        path = out / f"{name}.reelcap.{form}"  # never the name of subtitles that a person wrote
        write_text(path, subtitles(cues, form.value))
        notices.print(f"Wrote {path}")
