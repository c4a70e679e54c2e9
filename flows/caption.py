"""Captioning as a flow, for the deployment. The command and the Python call need no server."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from data.atomic import write_json
from data.errors import InputError
from flows.display import artifacts
from flows.parameters import ONE_WILL_DO, Cache, Out, Overrides, Plugins, RunFolder, out_folder
from flows.server.decorators import flow
from pipeline.log import log
from pipeline.runs.folder import claimed


@flow(name="caption")
def caption(
    run: RunFolder,
    videos: Annotated[list[Path], ONE_WILL_DO, Field(description="Videos, and folders of them.")],
    out: Out = None,
    window_seconds: Annotated[float | None, Field(description="Caption each window of this length.")] = None,
    overrides: Overrides = None,
    cache: Cache = None,
    plugins: Plugins = None,
) -> list[dict[str, object]]:
    """Caption videos with a finished run's model, into captions.json."""
    from pipeline.caption import Captioned, LoadedModel

    out, rows, failed = out_folder(out), list[dict[str, object]](), []
    with claimed(out, {"the flow": "caption"}, ["captions.json"], overwrite=False):
        model = LoadedModel(run, overrides=overrides or (), cache=cache, plugins=plugins or ())
        for note in model.notes:
            log.warning(note)
        for result in model.results(videos, window_seconds=window_seconds):
            if isinstance(result, Captioned):
                rows.append(result.row(timed=bool(window_seconds)))
            else:
                failed.append((result.path, result.reason))
                log.warning(f"{result.path}: {result.reason}")
        write_json(out / "captions.json", rows)
    artifacts.show_captions(rows, out / "captions.json")
    artifacts.show_failures(failed)
    if failed and not rows:
        raise InputError(f"No video could be read. {': '.join(failed[0])}")
    return rows
