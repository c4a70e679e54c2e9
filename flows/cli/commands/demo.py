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
    from reelcap.pipeline.runs.folder import reserve, run_files
    from reelcap.pipeline.settings.plugins import load_plugins
    from reelcap.pipeline.storage.folders import cache_folder
    from reelcap.pipeline.storage.output_folder import unrecorded_outputs
    from reelcap.pipeline.tools.demo_clips import render_demo

    load_plugins()
    cache = cache_folder(cache)  # a mistake in either variable should not leave a folder of clips
    reserve(out)
    notices.print("Rendering the clips.")
    with run_files(out, overwrite) as folder, TemporaryDirectory() as scratch:
        videos, captions = (out / "clips" / path.name for path in render_demo(Path(scratch)))
        rendered = {out / "clips" / path.relative_to(scratch): path for path in Path(scratch).rglob("*.*")}
        folder.adopt(rendered if unrecorded_outputs(out) else ())
        for path, source in rendered.items():
            folder.write(path, source)
    connect_to_prefect()
    from reelcap.flows.main import end_to_end

    results = end_to_end("demo", [captions], videos, out, cache=cache, overwrite=overwrite)
    print_results(results)
    unseen = json.loads((out / "predictions.json").read_bytes())[:3]
    console.print("\nOn clips that it never saw:")
    for prediction in unseen:
        console.print(f"  {prediction['image_id']}: {prediction['caption']}")
    clip = next(videos.glob(f"{unseen[0]['image_id']}.*"))
    console.print(f"\nTry: {shlex.join(['reelcap', 'caption', str(out), str(clip)])}")
