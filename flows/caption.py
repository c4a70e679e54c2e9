"""Captioning as a flow, for the deployment and for several GPUs. The command and the Python call need no server."""

import threading
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from data.errors import InputError
from data.video.files import settled
from flows import tasks
from flows.display import artifacts
from flows.display.progress import progress
from flows.execution.handles import Call
from flows.execution.parallel import most_tasks, run_all
from flows.parameters import ONE_WILL_DO, Cache, Out, Overrides, Plugins, Redo, RunFolder, Settle, out_folder
from flows.server.decorators import flow
from pipeline.cache.folders import cache_folder
from pipeline.captioning.paths import video_places
from pipeline.library.job import CaptionJob, caption_job
from pipeline.library.outputs import Outputs
from pipeline.library.remembered import VideoCaptions, recall_unread
from pipeline.library.work import forget_model
from pipeline.log import log
from pipeline.plugins import load_plugins
from pipeline.runs.folder import claimed
from pipeline.runs.model_settings import model_and_settings
from pipeline.settings.extract import GROUP_SIZE

RESULT = "captions.json"


@flow(name="caption")
def caption(
    run: RunFolder,
    videos: Annotated[list[Path], ONE_WILL_DO, Field(description="Videos, and folders of them.")],
    out: Out = None,
    window_seconds: Annotated[float | None, Field(description="Caption each window of this length.")] = None,
    overrides: Overrides = None,
    cache: Cache = None,
    plugins: Plugins = None,
    prompt: Annotated[str | None, Field(description="What to ask the pretrained captioner for.")] = None,
    scenes: Annotated[bool, Field(description="Find the cuts, and caption each shot.")] = False,
    write: Annotated[
        list[Literal["csv", "jsonl", "txt"]] | None, ONE_WILL_DO, Field(description="More files to write.")
    ] = None,
    subtitles: Annotated[Literal["srt", "vtt"] | None, Field(description="Write subtitles in this form.")] = None,
    settle_seconds: Settle = 0,
    overwrite: Annotated[bool, Field(description="Replace files that were changed since they were written.")] = False,
    redo: Redo = None,
) -> list[dict[str, object]]:
    """Caption videos with a finished run's model or the pretrained one, into captions.json and a page of them all."""
    load_plugins(plugins or (), afresh=bool(redo))
    model_and_settings(run, overrides or ())  # a mistake here should not leave a folder
    out, cache = out_folder(out), cache_folder(cache)
    with claimed(out, {"the flow": "caption"}, [RESULT], overwrite):
        places = video_places(videos, may_be_empty=settle_seconds > 0)
        whole, notes = settled(list(places), settle_seconds)
        job = caption_job(
            run,
            cache,
            overrides=overrides or (),
            prompt=prompt or None,
            window_seconds=window_seconds,
            scenes=scenes,
            for_subtitles=bool(subtitles),
            redo=redo,
        )
        outputs = Outputs(job, places, out, ["json", "html", *(write or ()), *filter(None, [subtitles])], overwrite)
        for note in [*job.notes, *notes]:
            log.warning(note)
        outputs.add(*recall_unread(job, whole))
        try:
            if new := [video for video in whole if video not in outputs.done]:
                _caption_groups(job, new, outputs)
        finally:
            forget_model()
            outputs.finish()
        for note in outputs.notes:
            log.warning(note)
    rows, failed = outputs.rows, [(failure.path, failure.reason) for failure in outputs.failures]
    artifacts.show_captions(rows, out / RESULT)
    artifacts.show_failures(failed)
    if failed and not rows:
        raise InputError(f"No video could be read. {': '.join(failed[0])}")
    return rows


def _caption_groups(job: CaptionJob, videos: list[Path], outputs: Outputs) -> None:
    """Workers get whole paths, since those of a cluster have another working directory."""
    machine, adding, before = job.machine, threading.Lock(), len(outputs.done)
    given, group_size = {video.absolute(): video for video in videos}, job.settings.extract.group_size
    with most_tasks(machine, group_size) as most, progress("caption") as update:

        def add(*arrived: VideoCaptions) -> None:
            with adding:
                for one in arrived:
                    if (video := given[one.video]) not in outputs.done:
                        parts = [replace(part, video=video) for part in one.parts]
                        failure = one.failure and replace(one.failure, path=str(video))
                        outputs.add(VideoCaptions(video, parts, failure))
                        if failure:
                            log.warning(f"{failure.path}: {failure.reason}")
                done = len(outputs.done) - before
                update(done, len(given), f"{done:,} of {len(given):,} videos")

        paths, size = list(given), group_size or GROUP_SIZE
        groups = [paths[at : at + size] for at in range(0, len(paths), size)]
        if most:
            groups = [
                [video for group in groups[first::most] for video in group] for first in range(len(groups[:most]))
            ]
        calls = [
            Call(
                tasks.caption.with_options(task_run_name=f"caption {number}/{len(groups)}"),
                {"job": job, "videos": group, "on_video": None if machine.ray_address else add},
            )
            for number, group in enumerate(groups, start=1)
        ]
        run_all(calls, machine, lambda group: add(*group))
