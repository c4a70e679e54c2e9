"""`caption --dry-run`: the cost of a library, with its time from captioning a few videos and keeping nothing."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from reelcap.data.digests import hashed_files
from reelcap.data.ids import counted_note
from reelcap.pipeline.captioning.backends.model import Model, model_of
from reelcap.pipeline.captioning.backends.settings import Choice, model_and_settings
from reelcap.pipeline.captioning.driver import caption_each, forget_model
from reelcap.pipeline.captioning.remembered import recall_without_hashing
from reelcap.pipeline.captioning.request import CaptionRequest
from reelcap.pipeline.captioning.results import Captioned, VideoCaptions
from reelcap.pipeline.devices.gpus import one_gpu
from reelcap.pipeline.library.cost import file_size, untimed_cost, video_lengths
from reelcap.pipeline.needs import needs_of_captioning, needs_of_search, needs_of_speech
from reelcap.pipeline.runs.costs.absent_weights import AbsentWeights
from reelcap.pipeline.runs.costs.cost import Cost
from reelcap.pipeline.settings.records import Settings

TRIAL_SECONDS = 5.0
_TRIAL_VIDEOS = 200
_SAME_BATCH_SECONDS = 0.02


def dry_caption(
    choice: Choice,
    ask: Callable[[Model], CaptionRequest],
    videos: Sequence[Path],
    formats: Sequence[str],
    cache: Path,
    speech: bool,
    match: bool,
) -> Cost:
    """The cost of captioning `videos`, where `ask` makes the request for a model.

    No weights are fetched, nothing is remembered, and nothing is sent to a server.
    """
    folder, settings = model_and_settings(choice)
    with TemporaryDirectory(prefix="reelcap-trial-") as scratch:
        absent = AbsentWeights(Path(scratch))
        seeded = _with_stand_ins(folder, settings, absent, cache, speech)
        unknown = Cost("caption", len(videos), len(videos), None, sized=False, downloads=absent.sizes)
        if absent.faults:
            return replace(unknown, notes=absent.notes)
        if folder and absent.sizes.keys() - {settings.speech.checkpoint}:
            return replace(
                unknown, notes=["A run's model cannot be timed without its weights. `reelcap fetch` gets them."]
            )
        began = time.monotonic()
        request = ask(model_of(folder, seeded, cache, asks_server=False))
        if not request.redo and any(map(Path.exists, request.folders)):
            hashed_files(videos, cache)  # so that a video which has moved is known
        done = [] if "png" in formats else recall_without_hashing(request, videos)
        starting_seconds = time.monotonic() - began
        cost = _timed_cost(request, videos, done, formats)
        notes = cost.notes + absent.notes
        if request.model.is_remote and cost.videos_left:
            notes.append("A dry run sends nothing to a server, so its pace is not known.")
        if choice.server and not choice.model:
            notes.append("Name the server's model with --model, or videos that it has captioned count as not done.")
        if match:
            notes.append("The time and the disk leave out --match.")
            for need in needs_of_search(settings.extract, cache):
                absent.count(need.weights)
    seconds = None if cost.seconds is None else cost.seconds | {"start": starting_seconds}
    return replace(cost, seconds=seconds, downloads=absent.sizes, notes=notes)


def _with_stand_ins(
    folder: Path | None, settings: Settings, absent: AbsentWeights, cache: Path, speech: bool
) -> Settings:
    """The settings with seeded stand-ins for the weights that captioning needs and this machine lacks."""
    needs = needs_of_speech(settings, cache) if speech else []
    for need in needs + needs_of_captioning(folder, settings, cache):
        settings = absent.with_stand_in(need.weights, settings)
    return settings


def _timed_cost(
    request: CaptionRequest, videos: Sequence[Path], done: Sequence[VideoCaptions], formats: Sequence[str]
) -> Cost:
    """The cost of the videos that are not done, from a trial of some of them unless the model is on a server."""
    finished = {video.video for video in done}
    left = [video for video in videos if video not in finished]
    if not left:
        return untimed_cost(request, done, left, {}, formats)
    trial = _Trial(replace(request, remember=False), left)
    if not request.model.is_remote:
        trial.run()
    cost = untimed_cost(request, done, left, trial.work, formats, trial.parts)
    notes = counted_note("Videos that the trial could not caption", trial.unread)
    return replace(cost, seconds=trial.seconds(), notes=notes)


class _Arrival(NamedTuple):
    """When a batch of results came, and how much of the work was then done."""

    time: float
    work_done: float


class _Trial:
    """Captions videos in a random order until it knows the pace."""

    def __init__(self, request: CaptionRequest, videos: Sequence[Path]) -> None:
        self._request = request
        self._began = time.monotonic()
        self._goes_by_length = bool(request.cutting or request.transcriber)
        self.work: Mapping[Path, float] = dict.fromkeys(videos, 1.0)
        """The work in each video: its seconds if it is cut or transcribed, and otherwise the same for all."""
        if self._goes_by_length:
            self.work = video_lengths(videos, request)
        self.parts: list[Captioned] = []
        self.unread: list[str] = []
        self._shares_done: dict[Path, float] = {}
        self._arrivals: list[_Arrival] = []

    def run(self) -> None:
        drawn = random.Random(0).sample(list(self.work), min(len(self.work), _TRIAL_VIDEOS))
        if self._goes_by_length:  # a whole video may then be read before its first clip
            drawn.sort(key=file_size)
        try:
            with one_gpu(self._request.machine.device), closing(caption_each(self._request, drawn)) as results:
                for result in results:
                    self._add(result)
                    if self._knows_pace():
                        break
        finally:
            forget_model()

    def seconds(self) -> dict[str, float] | None:
        """The time that all the videos would take, as a cost's only stage. None if nothing was captioned."""
        if not (self.parts and self._arrivals):
            return None
        first = self._arrivals[0]
        last = self._arrivals[-2] if self._knows_pace() else self._arrivals[-1]  # the trial may have stopped within one
        work = last.work_done - first.work_done
        pace = (last.time - first.time) / work if work > 0 else 0
        return {"caption": last.time - self._began + pace * (sum(self.work.values()) - last.work_done)}

    def _knows_pace(self) -> bool:
        """Whether enough time has passed since the first batch, which comes with the loading of the model."""
        return len(self._arrivals) > 2 and self._arrivals[-2].time - self._arrivals[0].time >= TRIAL_SECONDS

    def _add(self, result: Captioned | VideoCaptions) -> None:
        if isinstance(result, Captioned):
            self.parts.append(result)
            if self._request.transcriber:  # a whole video is transcribed before its first clip comes
                return
            self._shares_done[result.video] = result.share
        else:
            if not result.parts:
                self.unread.append(result.video.name)
            self._shares_done[result.video] = 1.0
        now = time.monotonic()
        if self._arrivals and now - self._arrivals[-1].time < _SAME_BATCH_SECONDS:
            self._arrivals.pop()
        work_done = sum(share * self.work[video] for video, share in self._shares_done.items())
        self._arrivals.append(_Arrival(now, work_done))
