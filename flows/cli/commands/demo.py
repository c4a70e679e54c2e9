"""`reelcap demo`"""

import json
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from reelcap.flows.cli.options import Cache, Overwrite, console
from reelcap.flows.cli.results import print_results
from reelcap.flows.display.console import notices

Out = Annotated[Path, typer.Option("--out", metavar="DIR", help="Where the run and its clips go.")]


def demo(out: Out = Path("runs/demo"), cache: Cache = None, overwrite: Overwrite = False) -> None:
    """Render a small captioned dataset, and run the whole pipeline on it."""
    from reelcap.flows.cli.server import connect_to_prefect
    from reelcap.pipeline.runs.folder import reserve
    from reelcap.pipeline.settings.plugins import load_plugins
    from reelcap.pipeline.storage.folders import cache_folder

    load_plugins()
    cache = cache_folder(cache)  # a mistake in either variable should not leave a folder of clips
    reserve(out)
    notices.print("Rendering the clips.")
    videos, captions = _write_clips(out, overwrite)
    connect_to_prefect()
    from reelcap.flows.main import end_to_end

    print_results(end_to_end("demo", [captions], videos, out, cache=cache, overwrite=overwrite))
    _print_examples(out, videos)


def _write_clips(out: Path, overwrite: bool) -> tuple[Path, Path]:
    """Render the demo's dataset into `out`/clips. Gives the videos' folder and the caption file."""
    from reelcap.pipeline.runs.folder import run_files
    from reelcap.pipeline.storage.output_folder import unrecorded_outputs
    from reelcap.pipeline.tools.demo_clips import render_demo

    clips = out / "clips"
    with run_files(out, overwrite) as folder, TemporaryDirectory() as scratch:
        videos, captions = render_demo(Path(scratch))
        rendered = {clips / path.relative_to(scratch): path for path in Path(scratch).rglob("*.*")}
        folder.adopt(rendered if unrecorded_outputs(out) else ())
        for path, source in rendered.items():
            folder.write(path, source)
    return clips / videos.name, clips / captions.name


def _print_examples(out: Path, videos: Path) -> None:
    """Print three of the run's test captions, and a command that captions the first of those clips."""
    unseen = json.loads((out / "predictions.json").read_bytes())[:3]
    console.print("\nOn clips that it never saw:")
    for prediction in unseen:
        console.print(f"  {prediction['image_id']}: {prediction['caption']}")
    clip = next(videos.glob(f"{unseen[0]['image_id']}.*"))
    console.print(f"\nTry: {shlex.join(['reelcap', 'caption', str(out), str(clip)])}")
