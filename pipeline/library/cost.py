"""The cost of captioning a library. Its trial is the captioning itself, which a real run does anyway and keeps."""

import random
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from reelcap.data.digests import hashed_files
from reelcap.data.ids import counted_note
from reelcap.data.video.decoders import decode_all
from reelcap.data.video.filmstrips import USUAL_BYTES
from reelcap.data.video.grid import Scenes
from reelcap.data.video.messages import DecodeRequest, Done
from reelcap.pipeline.captioning.backends.model import Model, model_of
from reelcap.pipeline.captioning.backends.settings import Choice, model_and_settings
from reelcap.pipeline.captioning.driver import caption_each, forget_model
from reelcap.pipeline.captioning.remembered import recall_without_hashing
from reelcap.pipeline.captioning.request import CaptionRequest
from reelcap.pipeline.captioning.results import Captioned, VideoCaptions
from reelcap.pipeline.devices.gpus import one_gpu
from reelcap.pipeline.library.formats import FORMATS
from reelcap.pipeline.library.page import MOST_PICTURES_INSIDE
from reelcap.pipeline.log import log
from reelcap.pipeline.needs import needs_of_captioning, needs_of_search, needs_of_speech
from reelcap.pipeline.runs.costs.absent_weights import AbsentWeights
from reelcap.pipeline.runs.costs.cost import Cost
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.storage.folders import LIBRARY

TRIAL_SECONDS, MEASURING_SECONDS = 5.0, 1.5
_USUAL_SHOT_SECONDS = 5.0
_BYTES_A_VIDEO = 500
_BYTES_A_CLIP = 400
_BYTES_A_PAGE = 12e3
_TRIAL_VIDEOS = 200


class LibraryCost:
    """It is told the results as they come, and learns the pace from them."""

    def __init__(
        self, request: CaptionRequest, done: Sequence[VideoCaptions], left: Sequence[Path], forms: Sequence[str]
    ) -> None:
        self._request, self._done, self._left, self._forms = request, done, left, forms
        self._by_length = bool(request.cutting or request.transcriber)
        self._began, self._shares, self._parts = time.monotonic(), dict[Path, float](), list[Captioned]()
        self._unread: list[str] = []
        self._steps = list[tuple[float, float]]()
        """When each batch of results came, and how much of the work was then done."""

    @cached_property
    def _amounts(self) -> dict[Path, float]:
        """Of work in each video: its seconds if it is cut or heard, and otherwise the same for all."""
        return _lengths(self._left, self._request) if self._by_length else dict.fromkeys(self._left, 1.0)

    def add(self, result: Captioned | VideoCaptions) -> None:
        if result.video not in self._amounts:
            return
        if isinstance(result, VideoCaptions) and not result.parts:
            self._unread.append(result.video.name)
        if isinstance(result, Captioned):
            self._parts.append(result)
            if self._request.transcriber:  # who hears a whole video before its first clip is given
                return
        self._shares[result.video] = result.share if isinstance(result, Captioned) else 1.0
        now, done = time.monotonic(), sum(share * self._amounts[video] for video, share in self._shares.items())
        same_batch = self._steps and now - self._steps[-1][0] < 0.02
        self._steps[len(self._steps) - bool(same_batch) :] = [(now, done)]

    @property
    def knows_pace(self) -> bool:
        """The first results come with the loading of the model, so the pace is that of the later ones."""
        return len(self._steps) > 2 and self._steps[-2][0] - self._steps[0][0] >= TRIAL_SECONDS

    @property
    def cost(self) -> Cost:
        cutting, total = self._request.cutting, sum(self._amounts.values())
        each = _USUAL_SHOT_SECONDS if isinstance(cutting, Scenes) else cutting
        if isinstance(cutting, Scenes) and self._parts:
            each = fmean(part.end_seconds - part.start_seconds for part in self._parts)
        clips = (
            sum(max(1, round(one / each)) for one in self._amounts.values())
            if isinstance(each, float)
            else len(self._left)
        )
        seen = [*self._parts, *(part for video in self._done[:_TRIAL_VIDEOS] for part in video.parts)]
        filmstrip = fmean([len(part.filmstrip) for part in seen if part.filmstrip] or [USUAL_BYTES])
        listed = clips + sum(len(video.parts) for video in self._done)
        pictures = filmstrip * (4 / 3 if listed <= MOST_PICTURES_INSIDE else 1) + _BYTES_A_CLIP
        out = listed * sum(FORMATS[name].bytes_a_clip for name in self._forms)
        out += (listed * pictures + _BYTES_A_PAGE) * ("html" in self._forms)
        return Cost(
            "caption",
            len(self._done) + len(self._left),
            len(self._left),
            self._seconds(total),
            cache_bytes=len(self._left) * _BYTES_A_VIDEO + clips * (4 / 3 * filmstrip + _BYTES_A_CLIP),
            out_bytes=out,
            notes=counted_note("Videos that the trial could not caption", self._unread),
        )

    def _seconds(self, total: float) -> dict[str, float] | None:
        if not (self._parts and self._steps):
            return None if self._left else {}
        steps = self._steps[:-1] if self.knows_pace else self._steps  # the last batch may be only partly told
        (first, first_done), (last, done) = steps[0], steps[-1]
        pace = (last - first) / (done - first_done) if done > first_done else 0
        return {"caption": last - self._began + pace * (total - done)}


def announce_cost(
    request: CaptionRequest, done: Sequence[VideoCaptions], left: Sequence[Path], forms: Sequence[str], out: Path
) -> Callable[[Captioned | VideoCaptions], None]:
    """Log the cost, or refuse it for want of room. Tell the results to what this returns, and it logs the time too."""
    tally, said = LibraryCost(request, done, left, forms), False
    untimed = tally.cost
    untimed.require_room(request.model.cache, out)
    if left:
        log.info(untimed.line.replace("Time: not known.", "Time: told when the first are done."))

    def add(result: Captioned | VideoCaptions) -> None:
        nonlocal said
        if not said:
            tally.add(result)
            if said := tally.knows_pace:
                log.info(tally.cost.line)

    return add


def dry_caption(
    choice: Choice,
    ask: Callable[[Model], CaptionRequest],
    videos: Sequence[Path],
    forms: Sequence[str],
    cache: Path,
    speech: bool,
    match: bool,
) -> Cost:
    """`ask` makes the request for a model. No weights are fetched, nothing is remembered, and nothing is sent."""
    folder, settings = model_and_settings(choice)
    with TemporaryDirectory(prefix="reelcap-trial-") as scratch:
        absent = AbsentWeights(Path(scratch))
        seeded = _with_stand_ins(folder, settings, absent, cache, speech)
        if absent.faults or (folder and absent.sizes.keys() - {settings.speech.checkpoint}):
            notes = (
                absent.notes
                if absent.faults
                else ["A run's model cannot be timed without its weights. `reelcap fetch` gets them."]
            )
            return Cost("caption", len(videos), len(videos), None, sized=False, downloads=absent.sizes, notes=notes)
        began = time.monotonic()
        request = ask(model_of(folder, seeded, cache))
        if not request.redo and (cache / LIBRARY / request.key).exists():
            hashed_files(videos, cache)  # so that a video which has moved is known
        done = {one.video: one for one in recall_without_hashing(request, () if "png" in forms else videos)}
        tally = LibraryCost(request, list(done.values()), left := [one for one in videos if one not in done], forms)
        starting, notes = time.monotonic() - began, absent.notes
        if request.model.is_remote:
            notes += ["A dry run sends nothing to a server, so its pace is not known."] * bool(left)
        elif left:
            _try_captioning(replace(request, remember=False), left, tally)
        if match:
            notes.append("The time and the disk leave out --match.")
            for need in needs_of_search(settings.extract, cache):
                absent.count(need.weights)
    cost = tally.cost
    seconds = None if cost.seconds is None else cost.seconds | {"start": starting}
    return replace(cost, seconds=seconds, downloads=absent.sizes, notes=cost.notes + notes)


def _with_stand_ins(
    folder: Path | None, settings: Settings, absent: AbsentWeights, cache: Path, speech: bool
) -> Settings:
    """The settings with seeded stand-ins for the weights that captioning needs and this machine lacks."""
    needs = needs_of_speech(settings, cache) if speech else []
    for need in needs + needs_of_captioning(folder, settings, cache):
        settings = absent.with_stand_in(need.weights, settings)
    return settings


def _try_captioning(request: CaptionRequest, videos: Sequence[Path], tally: LibraryCost) -> None:
    drawn = random.Random(0).sample(videos, min(len(videos), _TRIAL_VIDEOS))
    if request.cutting or request.transcriber:  # for which a whole video may be read before its first clip
        drawn.sort(key=_size)
    try:
        with one_gpu(request.machine.device), closing(caption_each(request, drawn)) as results:
            for result in results:
                tally.add(result)
                if tally.knows_pace:
                    break
    finally:
        forget_model()


def _lengths(videos: Sequence[Path], request: CaptionRequest) -> dict[Path, float]:
    """In seconds. As many are measured as there is time for, and the rest are judged by their sizes."""
    drawn, known, start = random.Random(0).sample(videos, len(videos)), dict[Path, float](), time.monotonic()
    questions = [DecodeRequest(video.absolute(), cutting=()) for video in drawn]
    with closing(decode_all(questions, 1, request.model.settings.extract.stall_seconds)) as answers:
        for at, answer in filter(None, answers):
            known[drawn[at]] = answer.pictures[1] - answer.pictures[0] if isinstance(answer, Done) else 0.0
            if time.monotonic() - start > MEASURING_SECONDS:
                break
    seconds_a_byte = sum(known.values()) / max(1, sum(map(_size, known)))
    return {video: known[video] if video in known else _size(video) * seconds_a_byte for video in videos}


def _size(video: Path) -> int:
    with suppress(OSError):  # reading it will say why
        return video.stat().st_size
    return 0
