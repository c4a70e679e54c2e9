"""What a video really holds: its tracks, its frames' times, and what a player does to its pictures."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from av.container import InputContainer
from av.video.stream import VideoStream

from reelcap.data.video.container.clock import Timeline, may_jump, read_timeline
from reelcap.data.video.container.opening import Tick, open_video
from reelcap.data.video.container.tracks import Tracks, choose_tracks
from reelcap.data.video.faults import Unreadable, require_size, require_whole
from reelcap.data.video.look import Look, decoder_name, look_of

_FIRST_FRAMES = 32
"""The frame that is shown first is among a file's first so many."""


@dataclass(frozen=True)
class Scan(Timeline):
    """A video's timeline, and all else that must be known before its frames are decoded."""

    path: Path
    usable_bytes: int
    """How much of a recording that was cut off can be read. 0 for a whole file."""
    container: str
    codec: str
    """The name of its decoder."""
    pixel_aspect: float
    look: Look
    has_sound: bool
    tracks: Tracks
    other_films: int
    """How many other video streams the file has."""

    def open(self) -> InputContainer:
        return open_video(self.path, self.usable_bytes)


def scan_video(path: Path, tick: Tick = lambda: None) -> Scan:
    with scanned(path, tick) as (scan, _):
        return scan


@contextmanager
def scanned(path: Path, tick: Tick, briefly: bool = False) -> Iterator[tuple[Scan, VideoStream]]:
    """Open a video, and give its scan and the film's stream in the open file.

    `briefly` scans only the first frames, unless the clock may jump.
    """
    usable_bytes = require_whole(path)
    with open_video(path, usable_bytes) as container:
        most_frames = _FIRST_FRAMES if briefly and not may_jump(container) else math.inf
        scan = _scan(container, path, usable_bytes, tick, most_frames)
        yield scan, container.streams.video[scan.tracks.film]


def _scan(container: InputContainer, path: Path, usable_bytes: int, tick: Tick, most_frames: float) -> Scan:
    reopen = partial(open_video, path, usable_bytes)
    tracks = choose_tracks(container, reopen, tick)
    film = container.streams.video[tracks.film]
    if film.codec_context is None or not film.time_base:
        raise Unreadable("its video codec is not one that FFmpeg decodes. Convert it to H.264")
    require_size(film.codec_context.width, film.codec_context.height)
    return Scan(
        **vars(read_timeline(film, bool(usable_bytes), reopen, tick, most_frames)),
        path=path,
        usable_bytes=usable_bytes,
        container=container.format.name.split(",")[0],
        codec=decoder_name(film),
        pixel_aspect=float(film.sample_aspect_ratio or 1),
        look=look_of(film),
        has_sound=bool(container.streams.audio),
        tracks=tracks,
        other_films=len(container.streams.video) - 1,
    )
