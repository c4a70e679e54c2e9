"""What a back end must see of new videos, with nothing stored: features as the store would hold them, or frames."""

from __future__ import annotations

import sys
import threading
from collections import defaultdict, deque
from collections.abc import Generator, Sequence
from contextlib import closing
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from pathlib import Path
from queue import Queue
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from reelcap.data.digests import Hashed
from reelcap.data.errors import InputError
from reelcap.data.store.identity import Identity
from reelcap.data.video.decoders import decode_all, put_unless_stopped
from reelcap.data.video.grid import Cutting, Windows, step_centres
from reelcap.data.video.messages import DecodeRequest, Done, End, Failed, Frames, Start
from reelcap.data.video.shots.key_frames import frames_to_look_at, key_frames
from reelcap.pipeline.devices.resources import decoder_count
from reelcap.pipeline.features.identity import plugin_digest
from reelcap.pipeline.features.plan import Failure
from reelcap.pipeline.settings.extract import ExtractSettings

if TYPE_CHECKING:
    from reelcap.pipeline.features.networks import Network

T = TypeVar("T")


class Video(NamedTuple):
    """A file to read, and how to cut it into clips."""

    path: Path
    cutting: Cutting = None
    hashed: Hashed | None = None
    """A video that is no longer as it was hashed fails."""


@dataclass(frozen=True)
class DecodedClip:
    """A video, or a window or shot of one, which is read as if it were a file of its own."""

    path: Path
    start_seconds: float
    end_seconds: float
    features: Sequence[np.ndarray] = ()
    """Each stream's features, as float32 (steps, width)."""
    frames: np.ndarray = field(default_factory=lambda: np.zeros((0, 0, 0, 3), np.uint8))
    """uint8 RGB (frames, height, width, 3)."""
    frame_seconds: Sequence[float] = ()
    """A time in the video at which each frame is shown."""
    category: str | None = None
    filmstrip: bytes = b""
    damaged_frames: int = 0
    video_seconds: float = 0.0
    """When the whole video ends."""
    speech: str = ""
    """The words spoken in it, with `--speech`."""


Clips = Generator[DecodedClip | Failure | None, None, None]
"""Clips in the order of their videos, then of time. A video that is damaged part-way gives the clips before the damage,
then a `Failure`. None comes while waiting, so that the caller has a chance to stop."""
_Outcomes = Generator[tuple[int, DecodedClip | Done | Failed] | None, None, None]


def load_networks(
    identities: Sequence[Identity], settings: ExtractSettings, cache: Path
) -> list[tuple[Identity, Network]]:
    """Load the extractors that a model was trained on. A plug-in's is taken as it is now, even if it was edited."""
    from reelcap.pipeline.features.networks import load_network

    for identity in identities:
        if identity.imported:
            raise InputError(
                f"This model reads the imported features {identity.name}, which Reelcap cannot compute from a video. "
                "Import the new videos' features too, and use `reelcap evaluate`."
            )
    present = [replace(identity, plugin=plugin_digest(identity.name)) for identity in identities]
    return [(identity, load_network(identity, settings, cache)) for identity in present]


def features_of(
    videos: Sequence[Video], networks: Sequence[tuple[Identity, Network]], settings: ExtractSettings
) -> Clips:
    """The videos' clips, each with the features of these networks."""
    from reelcap.pipeline.features.compute import Extracted, VideoToExtract, extract_videos

    identities = [identity for identity, _ in networks]
    wanted = [VideoToExtract(path, identities, cutting, hashed) for path, cutting, hashed in videos]

    def outcomes() -> _Outcomes:
        with closing(extract_videos(wanted, dict(networks), settings)) as items:
            for item in items:
                match item:
                    case (position, Extracted() as extracted):
                        clip = DecodedClip(
                            videos[position].path,
                            extracted.start_seconds,
                            extracted.end_seconds,
                            features=[extracted.features[identity] for identity in identities],
                            filmstrip=extracted.filmstrip,
                            damaged_frames=extracted.damaged_frames,
                            video_seconds=extracted.video_seconds,
                        )
                        yield position, clip
                    case (position, Done() | Failed() as ending):
                        yield position, ending
                    case _:
                        yield None

    return _in_order(videos, outcomes())


def frames_of(videos: Sequence[Video], most: int, short_side: int, choose: bool, settings: ExtractSettings) -> Clips:
    """The videos' clips, each with `most` evenly spaced frames or, with `choose`, at most so many key frames.

    Videos that are cut take one decoder, or the frames of all the later ones would pile up behind a long one.
    """
    grid = Windows(frames_to_look_at(most) if choose else most, short_side=short_side)
    requests = [DecodeRequest(path.absolute(), (grid,), None, cutting, hashed) for path, cutting, hashed in videos]
    any_is_cut = any(video.cutting for video in videos)
    decoders = settings.workers or (1 if any_is_cut else decoder_count(networks_on_cpu=True))
    open_clips: dict[int, deque[Start]] = defaultdict(deque)
    pictures: dict[int, dict[int, np.ndarray]] = defaultdict(dict)  # by the video's position and the frame's number

    def end_clip(position: int, end: End) -> DecodedClip:
        start = open_clips[position].popleft()
        frames = [pictures[position][number] for (number,) in start.frame_numbers[grid]]
        if not open_clips[position]:
            del pictures[position]
        kept = key_frames(frames, most) if choose else range(most)
        seconds = start.start_seconds + step_centres(grid.steps, start.end_seconds - start.start_seconds)
        return DecodedClip(
            videos[position].path,
            start.start_seconds,
            start.end_seconds,
            frames=np.stack([frames[step] for step in kept]),
            frame_seconds=seconds[kept].tolist(),
            filmstrip=end.filmstrip,
            damaged_frames=end.damaged_frames,
            video_seconds=start.video_seconds,
        )

    def outcomes() -> _Outcomes:
        with closing(decode_all(requests, decoders, settings.stall_seconds)) as messages:
            for item in messages:
                match item:
                    case (position, Start() as start):
                        open_clips[position].append(start)
                    case (position, Frames(numbers, pixels)):
                        pictures[position].update(zip(numbers, pixels, strict=True))
                    case (position, End() as end):
                        yield position, end_clip(position, end)
                    case (position, Done() | Failed() as ending):
                        pictures.pop(position, None)
                        yield position, ending
                yield None

    return _in_order(videos, outcomes())


def _in_order(videos: Sequence[Video], outcomes: _Outcomes) -> Clips:
    """Hold each video's clips back until all earlier videos have ended. A video that failed ends in a `Failure`."""
    waiting: dict[int, deque[DecodedClip | Done | Failed]] = defaultdict(deque)
    turn = 0
    with closing(outcomes):
        for item in outcomes:
            if not item:
                yield None
                continue
            position, outcome = item
            waiting[position].append(outcome)
            while waiting[turn]:
                outcome = waiting[turn].popleft()
                if isinstance(outcome, DecodedClip):
                    yield outcome
                    continue
                if isinstance(outcome, Failed):
                    yield Failure(videos[turn].path.stem, str(videos[turn].path), outcome.reason)
                del waiting[turn]
                turn += 1


def ahead(items: Generator[T | None, None, None], most: int) -> Generator[T, None, None]:
    """The items, made up to `most` ahead in a thread of their own. A None stands for no item yet."""
    made: Queue[T | BaseException] = Queue(most)
    stopped = threading.Event()

    def make() -> None:
        try:
            with closing(items):
                while not stopped.is_set():
                    item = next(items)
                    if item is not None:
                        put_unless_stopped(made, item, stopped)
        except BaseException as end:  # StopIteration too, which tells the reader that there are no more
            put_unless_stopped(made, end, stopped)

    maker = threading.Thread(target=copy_context().run, args=[make], name="extraction", daemon=True)
    maker.start()
    try:
        item = made.get()
        while not isinstance(item, BaseException):
            yield item
            item = made.get()
        if not isinstance(item, StopIteration):
            raise item
    finally:
        stopped.set()
        if not sys.is_finalizing():  # when the thread is frozen, and would be waited for in vain
            maker.join()
