"""Captioning as a flow, for the deployment and for several GPUs. The command and the Python call need no server."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field

from reelcap.data.errors import InputError
from reelcap.data.video.files import settled
from reelcap.flows import tasks
from reelcap.flows.display import artifacts
from reelcap.flows.display.progress import progress
from reelcap.flows.execution.handles import Call
from reelcap.flows.execution.parallel import most_tasks, run_all
from reelcap.flows.parameters import (
    ACCEPT_SINGLE_VALUE,
    Cache,
    Frames,
    ModelName,
    ModelServer,
    Out,
    Overrides,
    Overwrite,
    Plugins,
    Prompt,
    Redo,
    RunFolder,
    Settle,
    out_folder,
)
from reelcap.flows.server.decorators import flow
from reelcap.pipeline.captioning.backends.model import choose_model
from reelcap.pipeline.captioning.backends.settings import Choice
from reelcap.pipeline.captioning.driver import OnResult, forget_model, in_groups
from reelcap.pipeline.captioning.progress import LibraryProgress
from reelcap.pipeline.captioning.request import CaptionRequest, caption_request
from reelcap.pipeline.captioning.results import Captioned, VideoCaptions
from reelcap.pipeline.library.cost import announce_cost
from reelcap.pipeline.library.formats import (
    JSON_TABLE,
    ExtraFormat,
    SubtitleFormat,
)
from reelcap.pipeline.library.outputs import library_outputs
from reelcap.pipeline.library.paths import find_library
from reelcap.pipeline.library.record import Matches
from reelcap.pipeline.log import log
from reelcap.pipeline.needs import obtain_for_search
from reelcap.pipeline.settings.extract import GROUP_SIZE
from reelcap.pipeline.settings.plugins import load_plugins
from reelcap.pipeline.storage.folders import cache_folder


@flow(name="caption")
def caption(
    run: RunFolder,
    videos: Annotated[list[Path], ACCEPT_SINGLE_VALUE, Field(description="Videos, and folders of them.")],
    out: Out = None,
    window_seconds: Annotated[float | None, Field(description="Caption each window of this length.")] = None,
    overrides: Overrides = None,
    cache: Cache = None,
    plugins: Plugins = None,
    prompt: Prompt = None,
    scenes: Annotated[bool, Field(description="Find the cuts, and caption each shot.")] = False,
    write: Annotated[list[ExtraFormat] | None, ACCEPT_SINGLE_VALUE, Field(description="More files to write.")] = None,
    subtitles: Annotated[SubtitleFormat | None, Field(description="Write subtitles in this form.")] = None,
    settle_seconds: Settle = 0,
    overwrite: Overwrite = False,
    redo: Redo = None,
    model: ModelName = None,
    server: ModelServer = None,
    frames: Frames = None,
    speech: Annotated[bool, Field(description="Transcribe the words spoken in each clip.")] = False,
    match: Annotated[bool, Field(description="Say how well each caption fits its pictures.")] = False,
) -> list[dict[str, object]]:
    """Caption videos with a finished run's model or one that needs none, into captions.json and a page of them all."""
    load_plugins(plugins or (), afresh=bool(redo))
    library = find_library(videos, may_be_empty=settle_seconds > 0)
    request = caption_request(
        choose_model(Choice(run, model, server, prompt or None, frames, overrides or ()), cache_folder(cache)),
        window_seconds=window_seconds,
        scenes=scenes,
        for_subtitles=bool(subtitles),
        redo=redo,
        speech=speech,
    )
    if match:
        obtain_for_search(request.model.settings.extract, request.model.cache)
    out, forms = out_folder(out), ["json", "html", *(write or ()), *filter(None, [subtitles])]
    with library_outputs(request, library, out, forms, overwrite) as outputs:
        whole, notes = settled(outputs.left, settle_seconds)
        for note in notes:
            log.warning(note)
        on_result = announce_cost(request, outputs.videos, [video.absolute() for video in whole], forms, out)
        caption_in_tasks(request, whole, outputs.add, on_result)
        if match:
            outputs.add_matches(partial(_match_in_a_task, request))
    rows, failed = outputs.rows, outputs.failures
    artifacts.show_captions(outputs.parts, rows, out / JSON_TABLE)
    artifacts.show_failures(failed)
    if failed and not rows:
        raise InputError(f"No video could be captioned. {failed[0].message}")
    return rows


def caption_in_tasks(
    request: CaptionRequest,
    videos: list[Path],
    on_video: Callable[[VideoCaptions], None],
    on_result: OnResult = lambda result: None,
) -> None:
    """`on_video` is given each once, and `on_result` all that the workers send.

    Workers get whole paths, since a cluster's have another working directory.
    """
    if not videos:
        return
    machine, group_size, adding = request.machine, request.model.settings.extract.group_size, threading.Lock()
    waiting = {video.absolute(): video for video in videos}
    with most_tasks(machine, group_size) as most, progress("caption") as update, ExitStack() as stack:
        stack.callback(forget_model)

        shown = LibraryProgress(len(videos), update)

        def add(*arrived: Captioned | VideoCaptions) -> None:
            with adding:
                for one in arrived:
                    on_result(one)
                    if isinstance(one, VideoCaptions) and (video := waiting.pop(one.video, None)):
                        parts = [replace(part, video=video) for part in one.parts]
                        failures = [replace(failure, path=str(video)) for failure in one.failures]
                        on_video(replace(one, video=video, parts=parts, failures=failures))
                        for failure in failures:
                            log.warning(failure.message)
                shown.add(*arrived)

        groups = list(in_groups(list(waiting), group_size or GROUP_SIZE))
        if most:
            groups = [
                [video for group in groups[first::most] for video in group] for first in range(len(groups[:most]))
            ]
        calls = [
            Call(
                tasks.caption.with_options(task_run_name=f"caption {number}/{len(groups)}"),
                {"request": request, "videos": group, "on_result": None if machine.ray_address else add},
            )
            for number, group in enumerate(groups, start=1)
        ]
        run_all(calls, machine, lambda group: add(*group))


def _match_in_a_task(request: CaptionRequest, videos: list[VideoCaptions], known: Matches) -> Matches:
    bare = [
        replace(one, video=one.video.absolute(), parts=[replace(part, filmstrip=b"") for part in one.parts])
        for one in videos
    ]
    (done,) = run_all([Call(tasks.match, {"request": request, "videos": bare, "known": known})], request.machine)
    return done.value
