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
    """Each stream's, as float32 (steps, width)."""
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
"""In the order of the videos, then of time. A video that is damaged part-way gives the clips before the damage, then a
`Failure`. None comes while waiting, so that the caller has a chance to stop."""
_Outcomes = Generator[tuple[int, DecodedClip | Done | Failed] | None, None, None]


def load_networks(
    identities: Sequence[Identity], settings: ExtractSettings, cache: Path
) -> list[tuple[Identity, Network]]:
    """The extractors that a model was trained on; a plug-in's as it is now."""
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
    from reelcap.pipeline.features.compute import Extracted, VideoToExtract, extract_videos

    identities = [identity for identity, _ in networks]
    wanted = [VideoToExtract(path, identities, cutting, hashed) for path, cutting, hashed in videos]

    def outcomes() -> _Outcomes:
        with closing(extract_videos(wanted, dict(networks), settings)) as items:
            for item in items:
                match item:
                    case (at, Extracted() as one):
                        features = [one.features[identity] for identity in identities]
                        clip = DecodedClip(videos[at].path, one.start_seconds, one.end_seconds, features)
                        clip = replace(clip, filmstrip=one.filmstrip, damaged_frames=one.damaged_frames)
                        yield at, replace(clip, video_seconds=one.video_seconds)
                    case (at, Done() | Failed() as last):
                        yield at, last
                    case _:
                        yield None

    return _in_order(videos, outcomes())


def frames_of(videos: Sequence[Video], most: int, short_side: int, choose: bool, settings: ExtractSettings) -> Clips:
    """So many frames that are evenly spaced or, with `choose`, at most so many key frames.

    Videos that are cut take one decoder, or the frames of all the later ones would pile up behind a long one.
    """
    grid = Windows(frames_to_look_at(most) if choose else most, short_side=short_side)
    requests = [DecodeRequest(path.absolute(), (grid,), None, cutting, hashed) for path, cutting, hashed in videos]
    decoders = settings.workers or (1 if any(video.cutting for video in videos) else decoder_count(True))
    started, pictures = defaultdict[int, deque[Start]](deque), defaultdict[int, dict[int, np.ndarray]](dict)

    def ended(at: int, end: End) -> DecodedClip:
        start = started[at].popleft()
        seen = [pictures[at][number] for (number,) in start.frame_numbers[grid]]
        if not started[at]:
            del pictures[at]
        first, last, kept = start.start_seconds, start.end_seconds, key_frames(seen, most) if choose else range(most)
        times = (first + step_centres(grid.steps, last - first)[kept]).tolist()
        clip = DecodedClip(videos[at].path, first, last, (), np.stack([seen[place] for place in kept]), times)
        return replace(
            clip, filmstrip=end.filmstrip, damaged_frames=end.damaged_frames, video_seconds=start.video_seconds
        )

    def outcomes() -> _Outcomes:
        with closing(decode_all(requests, decoders, settings.stall_seconds)) as messages:
            for item in messages:
                match item:
                    case (at, Start() as start):
                        started[at].append(start)
                    case (at, Frames(numbers, pixels)):
                        pictures[at].update(zip(numbers, pixels, strict=True))
                    case (at, End() as end):
                        yield at, ended(at, end)
                    case (at, Done() | Failed() as last):
                        pictures.pop(at, None)
                        yield at, last
                yield None

    return _in_order(videos, outcomes())


def _in_order(videos: Sequence[Video], outcomes: _Outcomes) -> Clips:
    early, turn = defaultdict[int, deque[DecodedClip | Done | Failed]](deque), 0
    with closing(outcomes):
        for item in outcomes:
            if not item:
                yield None
                continue
            early[item[0]].append(item[1])
            while early[turn]:
                if isinstance(outcome := early[turn].popleft(), DecodedClip):
                    yield outcome
                    continue
                if isinstance(outcome, Failed):
                    yield Failure(videos[turn].path.stem, str(videos[turn].path), outcome.reason)
                del early[turn]
                turn += 1


def ahead(items: Generator[T | None, None, None], most: int) -> Generator[T, None, None]:
    """The items, made up to `most` ahead in a thread of their own. A None stands for no item yet."""
    made: Queue[T | BaseException] = Queue(most)
    stopped = threading.Event()

    def make() -> None:
        try:
            with closing(items):
                while not stopped.is_set():
                    if (item := next(items)) is not None:
                        put_unless_stopped(made, item, stopped)
        except BaseException as end:
            put_unless_stopped(made, end, stopped)

    maker = threading.Thread(target=copy_context().run, args=[make], name="extraction", daemon=True)
    maker.start()
    try:
        while not isinstance(item := made.get(), BaseException):
            yield item
        if not isinstance(item, StopIteration):
            raise item
    finally:
        stopped.set()
        if not sys.is_finalizing():  # when the thread is frozen, and would be waited for in vain
            maker.join()
