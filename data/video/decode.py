"""One front-to-back pass over a video that serves every stream and every grid."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import av
import numpy as np

from reelcap.data.changes import CHANGED, HashedFile
from reelcap.data.errors import InputError
from reelcap.data.spans import Span
from reelcap.data.video import filmstrips
from reelcap.data.video.container.opening import Tick
from reelcap.data.video.faults import Unreadable
from reelcap.data.video.grid import SHORT_SIDE, Cutting, Scenes, frames_shown, spans, step_centres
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
from reelcap.data.video.sound import Sound


def decode(request: DecodeRequest, tick: Tick = lambda: None) -> Iterator[Message]:
    """No span ends, and no verdict is given, unless the file has had the requested content all along."""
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
    try:
        if request.kinds_only:
            yield Done(kinds=video_kinds(request.path, tick))
            return
        scan = scan_video(request.path, tick)
        listening = request.listening if request.listening and scan.has_sound else Listening(rate_hz=0)
        if parts := _spans(scan, request.cutting, tick):
            pictures, sound = Pictures(scan, tick), Sound(scan, listening.rate_hz, tick)
            for together in _overlapping(parts):
                yield from _read(request, listening, pictures, sound, together)
        yield Done((scan.start_seconds, scan.end_seconds))
    except InputError as error:
        yield Failed(str(error), lasting=isinstance(error, Unreadable))
    except OSError as error:
        yield Failed(f"cannot be read ({error.strerror})")
    except av.FFmpegError as error:
        yield Failed(f"damaged (FFmpeg says: {error.strerror})")


def _spans(scan: Scan, cutting: Cutting, tick: Tick) -> Sequence[Span]:
    """In a player's time, and within the pictures."""
    first, last = scan.start_seconds, scan.end_seconds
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


def _overlapping(parts: Sequence[Span]) -> list[list[Span]]:
    """Runs of spans that must be read together, since the decoder never goes back."""
    runs: list[list[Span]] = []
    reached = -math.inf
    for start, end in parts:
        if start >= reached:
            runs.append([])
        runs[-1].append((start, end))
        reached = max(reached, end)
    return runs


def _read(
    request: DecodeRequest, listening: Listening, pictures: Pictures, sound: Sound, parts: list[Span]
) -> Iterator[Message]:
    scan, wanted, seen, strips = pictures.scan, defaultdict[int, set[int]](set), [], []
    heard = [
        {
            n: [
                sound.patch_at(listening.patch_samples, span[0] + at, *span)
                for at in step_centres(n, span[1] - span[0])
            ]
            for n in listening.grids
        }
        for span in parts
    ]
    patches = {
        patch: n for n, patch in enumerate(sorted({p for grids in heard for grid in grids.values() for p in grid}))
    }
    for (start, end), grids in zip(parts, heard, strict=True):
        windows = {
            sampling: [frames_shown(scan.frame_seconds, one, start, end) for one in sampling.seconds(end - start)]
            for sampling in request.samplings
        }
        for sampling, stream in windows.items():
            wanted[sampling.short_side].update(*stream)
        seen.append({number for stream in windows.values() for window in stream for number in window})
        strips.append(frames_shown(scan.frame_seconds, step_centres(filmstrips.FRAMES, end - start), start, end))
        patch_numbers = {n: [patches[p] for p in grid] for n, grid in grids.items()}
        yield Start(start, end, scan.has_sound, windows, patch_numbers, scan.end_seconds)

    in_strips, thumbnails = set[int]().union(*strips), {}

    def frames() -> Iterator[tuple[int, int, np.ndarray]]:
        for number in sorted(in_strips.union(*wanted.values())):
            sized = {side: pictures.frame(number, side) for side, numbers in wanted.items() if number in numbers}
            if number in in_strips:
                usual = sized[SHORT_SIDE] if SHORT_SIDE in sized else pictures.frame(number)
                thumbnails[number] = filmstrips.thumbnail(usual)
            yield from ((side, number, frame) for side, frame in sized.items())

    yield from (Frames(numbers, pixels, side) for side, numbers, pixels in _pieces(frames()))
    sounds = ((0, number, sound.patch(patch)) for patch, number in patches.items())
    yield from (Patches(numbers, samples) for _, numbers, samples in _pieces(sounds))
    if listening.whole:
        ((start, end),) = parts
        stop, size = round(end * sound.rate_hz), PIECE_BYTES // np.float32().nbytes
        for first in range(0 if listening.from_zero else round(start * sound.rate_hz), stop, size):
            yield Samples(sound.samples(first, min(first + size, stop)))
    for strip, numbers in zip(strips, seen, strict=True):
        yield End(filmstrips.filmstrip_jpeg([thumbnails[number] for number in strip]), len(numbers & pictures.bridged))


def _pieces(arrays: Iterable[tuple[int, int, np.ndarray]]) -> Iterator[tuple[int, list[int], np.ndarray]]:
    """Each array comes with its kind and its number. A piece holds one kind."""
    pieces: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for kind, number, array in arrays:
        pieces[kind][number] = array
        if (len(pieces[kind]) + 1) * array.nbytes > PIECE_BYTES or len(pieces[kind]) == PIECE_LENGTH:
            piece = pieces.pop(kind)
            yield kind, list(piece), np.stack(list(piece.values()))
    yield from ((kind, list(piece), np.stack(list(piece.values()))) for kind, piece in pieces.items())
