"""A video's frames, read front to back, as a player shows them and no larger than is asked."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from reelcap.data.video.container.opening import Tick
from reelcap.data.video.faults import Unreadable, require_size
from reelcap.data.video.grid import SHORT_SIDE
from reelcap.data.video.look import Look, as_shown, tone_mapped
from reelcap.data.video.pyav_frames import pyav_frames
from reelcap.data.video.scan import Scan

MAX_DAMAGE_SECONDS = 1.0
"""How old a frame may be when it stands in for one that does not decode."""

DECORD_READS = {("avi", "h264"), ("avi", "mpeg4"), ("mov", "h264")}
"""Containers and codecs for which tests show that decord's `next()` gives PyAV's frames. "mov" includes MP4."""
DECORD_MAX_PIXELS = 854 * 480  # decord converts every frame to RGB; PyAV converts only those wanted
DECORD_MAX_BYTES = 400_000_000  # of all frames as RGB: decord decodes ahead with no bound of its own

NumberedFrame = tuple[int, av.VideoFrame | np.ndarray]


@dataclass(frozen=True)
class Geometry:
    """How a stored frame becomes the one that a player shows: scale, then transpose, then flip."""

    width: float
    """With square pixels."""
    height: int
    transposed: bool
    flip_x: bool
    flip_y: bool

    @property
    def turned(self) -> bool:
        return self.transposed or self.flip_x or self.flip_y

    def shrunk(self, short_side: int) -> tuple[int, int]:
        """The width and height after shrinking to this short side. A smaller frame keeps its size."""
        scale = min(1, short_side / min(self.width, self.height))
        return round(self.width * scale), round(self.height * scale)


class Pictures:
    """Gives frames by number. Numbers must not decrease, since the decoder never goes back."""

    def __init__(self, scan: Scan, tick: Tick = lambda: None) -> None:
        self.scan = scan
        self._to_rgb = VideoReformatter()
        self._scaler = VideoReformatter()
        # The reader sees the wanted number through a list, since a reference to `self` would keep both alive.
        wanted = [0]
        self._wanted = wanted
        frames = pyav_frames(scan, tick, lambda: wanted[0])
        first = next(frames, None)
        if first is None:
            raise Unreadable("damaged: none of its frames can be decoded")
        _, first_frame = first
        self.geometry = _geometry(first_frame, scan)
        self._look = _without_unused_alpha(scan, first_frame)
        self.decoder = "decord" if _suits_decord(scan, first_frame, self.geometry) else "PyAV"
        self._frames: Iterator[NumberedFrame] = chain([first], frames)
        if self.decoder == "decord":
            self._frames = _decord_frames(scan, self._frames, tick)
        self._current = next(self._frames)
        self._ahead: NumberedFrame | None = None
        self.bridged: set[int] = set()
        """The frames that were asked for and do not decode."""

    def frame(self, number: int, short_side: int = SHORT_SIDE) -> np.ndarray:
        """This frame as uint8 (height, width, 3). If it does not decode, the last one before it stands in."""
        self._wanted[0] = number
        while self._current[0] < number:
            if self._ahead is None:
                self._ahead = next(self._frames, None)
            if self._ahead is None or self._ahead[0] > number:
                break
            self._current = self._ahead
            self._ahead = None
        nearest, frame = self._current
        seconds = self.scan.frame_seconds
        if abs(number - nearest) > 2 and abs(seconds[number] - seconds[nearest]) > MAX_DAMAGE_SECONDS:
            raise Unreadable(f"damaged: no frame can be decoded near {seconds[number]:.1f} s")
        if seconds[nearest] < seconds[number]:
            self.bridged.add(number)
        return self._shown(frame, *self.geometry.shrunk(short_side))

    def _shown(self, frame: av.VideoFrame | np.ndarray, width: int, height: int) -> np.ndarray:
        """A frame of PyAV's or an array of decord's as a player shows it: in RGB, scaled to this size, then turned."""
        if isinstance(frame, np.ndarray):
            if frame.shape[:2] == (height, width):  # decord is never given a video that needs turning
                return frame
            frame = av.VideoFrame.from_ndarray(frame, format="rgb24")
        else:
            frame = as_shown(frame, self._look)
        if self._look.wide_colours:  # in planes, since the scaler garbles packed RGB of 16 bits at some odd widths
            pixels = self._scaler.reformat(frame, width, height, "gbrp16le", threads=1).to_ndarray()
            pixels = tone_mapped(pixels, *self._look.wide_colours)
        else:
            if frame.width * frame.height <= DECORD_MAX_PIXELS:  # in decord's order, so that both give the same pixels
                frame = self._to_rgb.reformat(frame, format="rgb24", threads=1)
            pixels = self._scaler.reformat(frame, width, height, "rgb24", threads=1).to_ndarray()
        if self.geometry.transposed:
            pixels = pixels.transpose(1, 0, 2)
        if self.geometry.flip_y:
            pixels = pixels[::-1]
        if self.geometry.flip_x:
            pixels = pixels[:, ::-1]
        return np.ascontiguousarray(pixels)


def _decord_frames(scan: Scan, reserve: Iterator[NumberedFrame], tick: Tick) -> Iterator[NumberedFrame]:
    """The video's frames through decord, and from PyAV's `reserve` wherever decord falters.

    It uses `next()` alone, since decord's seeking silently gives wrong frames.
    """
    number = 0
    with suppress(Exception):  # its library may not even load, and its errors share no base class
        import decord

        reader = decord.VideoReader(str(scan.path.absolute()), num_threads=1, fault_tol=0)
        while number < len(reader) == len(scan.frame_seconds):
            tick()
            yield number, reader.next().asnumpy()
            number += 1
    yield from (numbered for numbered in reserve if numbered[0] >= number)


def _suits_decord(scan: Scan, first: av.VideoFrame, geometry: Geometry) -> bool:
    """Whether decord may read a video: it is small, of a tested form, and needs nothing done to its frames."""
    listed = (scan.container, scan.codec) in DECORD_READS and first.format.name == "yuv420p"
    pixels = first.width * first.height
    small = pixels <= DECORD_MAX_PIXELS and 3 * pixels * len(scan.frame_seconds) <= DECORD_MAX_BYTES
    plain = scan.look == Look() and not (geometry.turned or first.interlaced_frame)
    return listed and small and plain and not (scan.hidden_packets or scan.other_films or scan.usable_bytes)


def _without_unused_alpha(scan: Scan, first: av.VideoFrame) -> Look:
    """The scan's look, but not transparent if it is an AVI whose first frame is wholly so.

    Programs that write 32-bit AVI often leave the fourth byte at 0, and do not mean that nothing is to be seen.
    """
    unused = scan.look.transparent and scan.container == "avi" and not first.to_ndarray(format="rgba")[..., 3].any()
    return replace(scan.look, transparent=False) if unused else scan.look


def _geometry(frame: av.VideoFrame, scan: Scan) -> Geometry:
    """The size and turn at which a player shows this frame, from the crop, the pixels' shape and its matrix."""
    left, right, top, bottom = scan.look.crop or (0, 0, 0, 0)
    width = (frame.width - left - right) * scan.pixel_aspect
    height = frame.height - top - bottom
    require_size(round(width), height)
    matrix = frame.side_data.get("DISPLAYMATRIX")  # x' = a x + c y, y' = b x + d y
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix)) if matrix else (1, 0, 0, 0, 1)
    if abs(b) > abs(a):
        return Geometry(width, height, transposed=True, flip_x=c < 0, flip_y=b < 0)
    return Geometry(width, height, transposed=False, flip_x=a < 0, flip_y=d < 0)
