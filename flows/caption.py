"""Captioning as a flow, for the deployment and for several GPUs. The command and the Python call need no server."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated

from pydantic import Field

from reelcap.data.addresses import RemoteFile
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
    LocalOut,
    ModelName,
    ModelServer,
    Overrides,
    Overwrite,
    Plugins,
    Prompt,
    Redo,
    RunFolder,
    Settle,
    out_folder,
    run_folder,
)
from reelcap.flows.server.decorators import flow
from reelcap.pipeline.captioning.backends.model import choose_model
from reelcap.pipeline.captioning.backends.settings import Choice
from reelcap.pipeline.captioning.driver import forget_model, in_groups
from reelcap.pipeline.captioning.progress import LibraryProgress
from reelcap.pipeline.captioning.request import CaptionRequest, caption_request
from reelcap.pipeline.captioning.results import Captioned, VideoCaptions
from reelcap.pipeline.features.plan import Failure
from reelcap.pipeline.library.cost import announce_cost
from reelcap.pipeline.library.formats import JSON_TABLE, ExtraFormat, SubtitleFormat
from reelcap.pipeline.library.outputs import library_outputs
from reelcap.pipeline.library.paths import find_library
from reelcap.pipeline.library.record import Matches
from reelcap.pipeline.log import log
from reelcap.pipeline.model_folder.remote_run import local_run
from reelcap.pipeline.needs import obtain_for_search
from reelcap.pipeline.settings.extract import GROUP_SIZE
from reelcap.pipeline.settings.plugins import load_plugins
from reelcap.pipeline.storage.folders import cache_folder
from reelcap.pipeline.storage.remote.downloads import in_batches


@flow(name="caption")
def caption(
    run: RunFolder,
    videos: Annotated[list[Path], ACCEPT_SINGLE_VALUE, Field(description="Videos, and folders of them.")],
    out: LocalOut = None,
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
    choice = Choice(local_run(run_folder(run), cache), model, server, prompt or None, frames, overrides or ())
    request = caption_request(
        choose_model(choice, cache_folder(cache)),
        window_seconds=window_seconds,
        scenes=scenes,
        for_subtitles=bool(subtitles),
        redo=redo,
        speech=speech,
    )
    if match:
        obtain_for_search(request.model.settings.extract, request.model.cache)
    out = out_folder(out)
    forms = ["json", "html", *(write or ())]
    if subtitles:
        forms.append(subtitles)

    with library_outputs(request, library, out, forms, overwrite) as outputs:
        ready, notes = settled(outputs.left, settle_seconds)
        for note in notes:
            log.warning(note)
        announce_cost(request, outputs.videos, ready, forms, out)
        caption_in_tasks(request, ready, outputs.add)
        if match:
            outputs.add_matches(partial(_match_in_a_task, request))
    rows = outputs.rows
    failed = outputs.failures
    artifacts.show_captions(outputs.parts, rows, out / JSON_TABLE)
    artifacts.show_failures(failed)
    if failed and not rows:
        raise InputError(f"No video could be captioned. {failed[0].message}")
    return rows


def caption_in_tasks(request: CaptionRequest, videos: list[Path], on_video: Callable[[VideoCaptions], None]) -> None:
    """Caption videos in groups, with a task for each, and show the progress. `on_video` is given each video once."""
    if not videos:
        return
    machine = request.machine
    group_size = request.model.settings.extract.group_size
    with most_tasks(machine, group_size) as most, progress("caption") as update:
        receiver = _Receiver(videos, on_video, LibraryProgress(len(videos), update))
        # Workers get whole paths, since a cluster's have another working directory.
        groups = _groups(list(dict.fromkeys(video.absolute() for video in videos)), group_size or GROUP_SIZE, most)
        arguments = {"request": request, "on_result": None if machine.ray_address else receiver.add}
        calls = []
        for number, group in enumerate(groups, start=1):
            task = tasks.caption.with_options(task_run_name=f"caption {number}/{len(groups)}")
            calls.append(Call(task, arguments | {"videos": group}))
        try:
            run_all(calls, machine, lambda results: receiver.add(*results))
        finally:
            forget_model()


def caption_remote_videos(request: CaptionRequest, videos: Mapping[Path, RemoteFile]) -> list[VideoCaptions]:
    """Download and caption remote videos, a batch at a time. Each result has the path that stands for its video."""
    video_of = {file: video for video, file in videos.items()}
    results = []
    with closing(in_batches(video_of, request.model.settings.extract, request.model.cache)) as batches:
        for batch in batches:
            copies = {path: video_of[file] for file, path in batch.paths.items()}
            spans = {path: request.spans[video] for path, video in copies.items() if video in request.spans}
            captioned: list[VideoCaptions] = []
            caption_in_tasks(replace(request, spans=spans), list(copies), captioned.append)
            results += [_under_path(captions, copies[captions.video]) for captions in captioned]
            for file, reason in batch.failed.items():
                results.append(VideoCaptions(video_of[file], [], [Failure(file.address.name, file.address, reason)]))
    return results


def _groups(videos: list[Path], size: int, most: int | None) -> list[Sequence[Path]]:
    """The videos in groups of `size`. If that makes more than `most`, they are dealt out into so many."""
    groups = list(in_groups(videos, size))
    if not most:
        return groups
    return [list(chain.from_iterable(groups[first::most])) for first in range(min(most, len(groups)))]


class _Receiver:
    """Takes results from any thread. A video may come twice, as it is finished and with its task's result."""

    def __init__(self, videos: list[Path], on_video: Callable[[VideoCaptions], None], shown: LibraryProgress) -> None:
        self._waiting = {video.absolute(): video for video in videos}
        self._on_video = on_video
        self._shown = shown
        self._lock = threading.Lock()

    def add(self, *results: Captioned | VideoCaptions) -> None:
        """Pass results on. A whole video goes to `on_video` the first time that it comes, under its path as given."""
        with self._lock:
            for result in results:
                if isinstance(result, VideoCaptions) and result.video in self._waiting:
                    video = _under_path(result, self._waiting.pop(result.video))
                    self._on_video(video)
                    for failure in video.failures:
                        log.warning(failure.message)
            self._shown.add(*results)


def _under_path(captions: VideoCaptions, video: Path) -> VideoCaptions:
    """A video's captions and failures, with another path for the video."""
    parts = [replace(part, video=video) for part in captions.parts]
    failures = [replace(failure, path=str(video)) for failure in captions.failures]
    return replace(captions, video=video, parts=parts, failures=failures)


def _match_in_a_task(request: CaptionRequest, videos: list[VideoCaptions], known: Matches) -> Matches:
    """Measure in a task how well the captions fit their pictures. It is sent whole paths, and no filmstrips."""
    to_send = []
    for captions in videos:
        parts = [replace(part, filmstrip=b"") for part in captions.parts]
        to_send.append(replace(captions, video=captions.video.absolute(), parts=parts))
    (matches,) = run_all([Call(tasks.match, {"request": request, "videos": to_send, "known": known})], request.machine)
    return matches.value
