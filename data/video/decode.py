"""One front-to-back pass over a video that serves every stream and every grid."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import av
import numpy as np

from reelcap.data.changes import CHANGED, HashedFile
from reelcap.data.errors import InputError
from reelcap.data.spans import Span
from reelcap.data.video import filmstrips
from reelcap.data.video.container.opening import Tick
from reelcap.data.video.faults import Unreadable
from reelcap.data.video.grid import (
    SHORT_SIDE,
    Cutting,
    Sampling,
    Scenes,
    SoundGrid,
    Stretches,
    frames_shown,
    spans,
    step_centres,
)
from reelcap.data.video.kinds import video_kinds
from reelcap.data.video.messages import (
    PIECE_BYTES,
    PIECE_LENGTH,
    DecodeRequest,
    Done,
    End,
    Failed,
    Frames,
    Listening,
    Message,
    Patches,
    Samples,
    Start,
)
from reelcap.data.video.pictures import Pictures
from reelcap.data.video.scan import Scan, scan_video
from reelcap.data.video.shots.scenes import find_scenes
from reelcap.data.video.sound import Patch, Sound


def decode(request: DecodeRequest, tick: Tick = lambda: None) -> Iterator[Message]:
    """Read a video, and yield the messages that answer the request. The last is a `Done` or a `Failed`.

    No span ends, and no verdict is given, unless the file has had the requested content all along.
    """
    if not request.hashed:
        yield from _decode(request, tick)
        return
    file = HashedFile(request.path, request.hashed, tick)

    def watching() -> None:
        file.glance()
        tick()

    if not file.is_intact():
        yield Failed(CHANGED)
        return
    for message in _decode(request, watching):
        if isinstance(message, End | Done | Failed) and not file.is_intact():
            yield Failed(CHANGED)
            return
        yield message


def _decode(request: DecodeRequest, tick: Tick) -> Iterator[Message]:
    """The messages that answer a request, with any fault of the file's turned into a `Failed`."""
    try:
        if request.kinds_only:
            yield Done(kinds=video_kinds(request.path, tick))
            return
        scan = scan_video(request.path, tick)
        listening = request.listening if request.listening and scan.has_sound else Listening(rate_hz=0)
        if clips := _clip_spans(scan, request.cutting, tick):
            pictures = Pictures(scan, tick)
            sound = Sound(scan, listening.rate_hz, tick, listening.for_speech)
            for together in _overlapping(clips):
                yield from _read_together(together, request.samplings, listening, pictures, sound)
        yield Done((scan.start_seconds, scan.end_seconds))
    except InputError as error:
        yield Failed(str(error), lasting=isinstance(error, Unreadable))
    except OSError as error:
        yield Failed(f"cannot be read ({error.strerror})")
    except av.FFmpegError as error:
        yield Failed(f"damaged (FFmpeg says: {error.strerror})")


def _clip_spans(scan: Scan, cutting: Cutting, tick: Tick) -> Sequence[Span]:
    """The spans into which `cutting` divides the video, in a player's time and trimmed to the pictures."""
    first = scan.start_seconds
    last = scan.end_seconds
    if isinstance(cutting, Scenes):
        return find_scenes(scan, cutting, tick)
    if not isinstance(cutting, tuple):
        return spans(last, cutting, first)
    for start, end in cutting:
        if start >= last:
            raise InputError(f"ends at {last:.1f} s, before a span that begins at {start:.1f} s")
        if end <= first:
            raise InputError(f"has no picture until {first:.1f} s, after a span that ends at {end:.1f} s")
    return [(max(first, start), min(end, last)) for start, end in cutting]


def _overlapping(clips: Sequence[Span]) -> list[list[Span]]:
    """Runs of spans that must be read together, since the decoder never goes back."""
    runs: list[list[Span]] = []
    reached = -math.inf
    for start, end in clips:
        if start >= reached:
            runs.append([])
        runs[-1].append((start, end))
        reached = max(reached, end)
    return runs


@dataclass(frozen=True)
class _ClipPlan:
    """What one span needs from the video. Frames are given by their numbers."""

    span: Span
    windows: dict[Sampling, list[tuple[int, ...]]]
    filmstrip: tuple[int, ...]
    patches: dict[SoundGrid, list[Patch]]
    """For each grid, the patch of sound of each step or stretch."""


def _plan(span: Span, samplings: Sequence[Sampling], listening: Listening, scan: Scan, sound: Sound) -> _ClipPlan:
    """Choose the frames and the patches of sound for a span, without reading any."""
    start, end = span
    duration = end - start
    windows = {}
    for sampling in samplings:
        windows[sampling] = [
            frames_shown(scan.frame_seconds, seconds, start, end) for seconds in sampling.seconds(duration)
        ]
    filmstrip = frames_shown(scan.frame_seconds, step_centres(filmstrips.FRAMES, duration), start, end)
    patches = {grid: _patches(span, grid, listening.patch_samples, sound) for grid in listening.grids}
    return _ClipPlan(span, windows, filmstrip, patches)


def _patches(span: Span, grid: SoundGrid, patch_samples: int, sound: Sound) -> list[Patch]:
    """The patches of sound that a grid wants of a span."""
    start, end = span
    if not isinstance(grid, Stretches):
        return [sound.patch_at(patch_samples, start + centre, start, end) for centre in step_centres(grid, end - start)]
    return [
        sound.patch_at(round(stretch.seconds * sound.rate_hz), start + stretch.centre_seconds, start, end)
        for stretch in grid.cut(end - start)
    ]


def _read_together(
    clips: list[Span], samplings: Sequence[Sampling], listening: Listening, pictures: Pictures, sound: Sound
) -> Iterator[Message]:
    """The messages for overlapping spans: a `Start` for each, then their frames and sound, then an `End` for each."""
    scan = pictures.scan
    plans = [_plan(span, samplings, listening, scan, sound) for span in clips]
    all_patches = {patch for plan in plans for patches in plan.patches.values() for patch in patches}
    patch_numbers = {patch: number for number, patch in enumerate(sorted(all_patches))}
    for plan in plans:
        heard = {grid: [patch_numbers[patch] for patch in patches] for grid, patches in plan.patches.items()}
        yield Start(*plan.span, scan.has_sound, plan.windows, heard, scan.end_seconds)

    thumbnails: dict[int, np.ndarray] = {}
    for short_side, numbers, pixels in _pieces(_frames(plans, pictures, thumbnails)):
        yield Frames(numbers, pixels, short_side)
    for length, alike in groupby(patch_numbers, key=lambda patch: patch.length):  # so that they arrive in order
        for _, numbers, samples in _pieces((length, patch_numbers[patch], sound.patch(patch)) for patch in alike):
            yield Patches(numbers, samples)
    if listening.whole:
        [(start, end)] = clips
        yield from _all_samples(sound, 0 if listening.from_zero else start, end)

    for plan in plans:
        frames = {number for windows in plan.windows.values() for window in windows for number in window}
        filmstrip = filmstrips.filmstrip_jpeg([thumbnails[number] for number in plan.filmstrip])
        yield End(filmstrip, damaged_frames=len(frames & pictures.bridged))


def _frames(
    plans: list[_ClipPlan], pictures: Pictures, thumbnails: dict[int, np.ndarray]
) -> Iterator[tuple[int, int, np.ndarray]]:
    """The short side, number and pixels of each frame that the plans want, in order of time.

    On the way, it puts the frames of their filmstrips into `thumbnails`, by number.
    """
    wanted_by_side: dict[int, set[int]] = defaultdict(set)
    for plan in plans:
        for sampling, windows in plan.windows.items():
            wanted_by_side[sampling.short_side].update(*windows)
    in_filmstrips = {number for plan in plans for number in plan.filmstrip}
    for number in sorted(in_filmstrips.union(*wanted_by_side.values())):
        by_side = {side: pictures.frame(number, side) for side, wanted in wanted_by_side.items() if number in wanted}
        if number in in_filmstrips:
            frame = by_side[SHORT_SIDE] if SHORT_SIDE in by_side else pictures.frame(number, SHORT_SIDE)
            thumbnails[number] = filmstrips.thumbnail(frame)
        for side, frame in by_side.items():
            yield side, number, frame


def _all_samples(sound: Sound, start_seconds: float, end_seconds: float) -> Iterator[Samples]:
    """All the sound between two times, in pieces that each fit in a message."""
    stop = round(end_seconds * sound.rate_hz)
    piece_samples = PIECE_BYTES // np.float32().nbytes
    for first in range(round(start_seconds * sound.rate_hz), stop, piece_samples):
        yield Samples(sound.samples(first, min(first + piece_samples, stop)))


def _pieces(arrays: Iterable[tuple[int, int, np.ndarray]]) -> Iterator[tuple[int, list[int], np.ndarray]]:
    """Stack arrays into pieces that each fit in a message.

    Each array comes with its kind, such as a frame's size, and its number. A piece is one kind, numbers and a stack.
    """
    pieces: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for kind, number, array in arrays:
        pieces[kind][number] = array
        if (len(pieces[kind]) + 1) * array.nbytes > PIECE_BYTES or len(pieces[kind]) == PIECE_LENGTH:
            piece = pieces.pop(kind)
            yield kind, list(piece), np.stack(list(piece.values()))
    for kind, piece in pieces.items():
        yield kind, list(piece), np.stack(list(piece.values()))
