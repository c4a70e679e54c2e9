"""One front-to-back pass over a video that serves every stream and every grid."""

from collections.abc import Iterable, Iterator

import av
import numpy as np

from data.errors import InputError
from data.video import filmstrips
from data.video.faults import Unreadable
from data.video.grid import frames_shown, spans, step_centres
from data.video.messages import (
    PIECE_BYTES,
    Done,
    End,
    Failed,
    Frames,
    Listening,
    Message,
    Patches,
    Request,
    Samples,
    Start,
)
from data.video.pictures import Pictures
from data.video.scan import Tick, scan_video
from data.video.sound import Sound


def decode(request: Request, tick: Tick = lambda: None) -> Iterator[Message]:
    try:
        scan = scan_video(request.path, tick)
        listening = request.listening if request.listening and scan.has_sound else Listening(rate_hz=0)
        pictures, sound = Pictures(scan, tick), Sound(scan, listening.rate_hz, tick)
        for start, end in spans(scan.duration_seconds, request.window_seconds):
            yield from _span(request, listening, pictures, sound, start, end)
        yield Done()
    except InputError as error:
        yield Failed(str(error), lasting=isinstance(error, Unreadable))
    except OSError as error:
        yield Failed(f"cannot be read ({error.strerror})")
    except av.FFmpegError as error:
        yield Failed(f"damaged (FFmpeg says: {error.strerror})")


def _span(
    request: Request, listening: Listening, pictures: Pictures, sound: Sound, start: float, end: float
) -> Iterator[Message]:
    scan, length = pictures.scan, end - start
    windows = {
        sampling: [frames_shown(scan.frame_seconds, window, start, end) for window in sampling.seconds(length)]
        for sampling in request.samplings
    }
    centres = {steps: start + step_centres(steps, length) for steps in listening.grids}
    patch_seconds = np.unique(np.concatenate([[], *centres.values()]))
    patches = {steps: np.searchsorted(patch_seconds, seconds).tolist() for steps, seconds in centres.items()}
    yield Start(start, end, scan.has_sound, windows, patches)

    wanted = {number for stream in windows.values() for window in stream for number in window}
    strip = frames_shown(scan.frame_seconds, step_centres(filmstrips.FRAMES, length), start, end)
    thumbnails = {}

    def frames() -> Iterator[tuple[int, np.ndarray]]:
        for number in sorted(wanted.union(strip)):
            frame = pictures.frame(number)
            if number in strip:
                thumbnails[number] = filmstrips.thumbnail(frame)
            if number in wanted:
                yield number, frame

    yield from (Frames(*piece) for piece in _pieces(frames()))
    heard = enumerate(sound.patch(listening.patch_samples, seconds, start, end) for seconds in patch_seconds)
    yield from (Patches(*piece) for piece in _pieces(heard))
    if listening.whole:
        stop, size = round(end * sound.rate_hz), PIECE_BYTES // np.float32().nbytes
        for first in range(round(start * sound.rate_hz), stop, size):
            yield Samples(sound.samples(first, min(first + size, stop)))
    yield End(filmstrips.filmstrip_jpeg([thumbnails[number] for number in strip]))


def _pieces(numbered: Iterable[tuple[int, np.ndarray]]) -> Iterator[tuple[list[int], np.ndarray]]:
    piece = {}
    for number, array in numbered:
        piece[number] = array
        if len(piece) * array.nbytes >= PIECE_BYTES:
            yield list(piece), np.stack(list(piece.values()))
            piece = {}
    if piece:
        yield list(piece), np.stack(list(piece.values()))
