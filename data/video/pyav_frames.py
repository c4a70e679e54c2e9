"""A video's frames through PyAV, skipping long stretches that nobody wants."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import cast

import av
import numpy as np
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType
from av.video.stream import VideoStream

from reelcap.data.video.container.clock import film_packets
from reelcap.data.video.container.opening import Tick
from reelcap.data.video.scan import Scan

THREADED_PIXELS = range(1280 * 720, 4096 * 2304)  # below, threads gain nothing; above, they cost too much memory
SEEKS = {"h264", "hevc", "vp9", "libdav1d"}
"""Decoders for which tests show that starting again at a key frame gives the frames of a whole reading."""
SHORTEST_SEEK = 32
"""The fewest frames worth skipping. A decoder may hold some of them already."""
_KEEP_HEADERS = {"h264", "hevc"}
"""Decoders whose key frames may rely on parameters that an earlier packet brought."""


def pyav_frames(scan: Scan, tick: Tick, wanted: Callable[[], int] = lambda: 0) -> Iterator[tuple[int, av.VideoFrame]]:
    """Each frame that decodes, with its number in the scan. Those before `wanted()` may be left out.

    If a key frame proves not to be one, the video is read again from its start, with no seeking.
    """
    number = -1
    last_given = -1
    seeking_to = 0  # a key frame that was skipped to and has not come out of the decoder yet, or 0
    started = False
    with scan.open() as container:
        film = container.streams.video[scan.tracks.film]
        codec = _decoder_for(film, scan)
        packets = film_packets(film, scan.shifts, bool(scan.usable_bytes))
        for packet in packets:
            tick()
            if last_given >= 0 and not seeking_to:
                key_frame = _key_frame_before(scan, wanted())
                if key_frame > last_given + SHORTEST_SEEK:
                    seeking_to = key_frame
                    packet = _skip_to(key_frame, packet, packets, codec, scan, tick)
            started = started or packet.is_keyframe
            try:
                frames = codec.decode(packet) if started else []
            except av.FFmpegError:
                number += 1
                continue
            for frame in frames:
                number = _number_at(scan, frame) if scan.stamped and frame.pts is not None else number + 1
                if seeking_to and number == seeking_to and _stands_alone(frame):
                    seeking_to = 0
                if not seeking_to:
                    last_given = min(number, len(scan.frame_seconds) - 1)
                    yield last_given, frame
            if seeking_to and number > seeking_to + SHORTEST_SEEK:
                break
    if seeking_to:
        yield from ((number, frame) for number, frame in pyav_frames(scan, tick) if number > last_given)


def _decoder_for(film: VideoStream, scan: Scan) -> VideoCodecContext:
    """The decoder that the scan names, with a second thread if the film's frames are of a size that gains by it."""
    codec = film.codec_context
    pixels = codec.width * codec.height
    if codec.name != scan.codec:
        codec = cast(VideoCodecContext, av.CodecContext.create(scan.codec, "r"))
    codec.thread_type = "AUTO"
    codec.thread_count = 2 if pixels in THREADED_PIXELS else 1
    return codec


def _key_frame_before(scan: Scan, number: int) -> int:
    """The last key frame at or before frame `number` from which this decoder may start; 0 if there is none."""
    count = scan.key_frames.searchsorted(number, side="right") if scan.codec in SEEKS else 0
    return int(scan.key_frames[count - 1]) if count else 0


def _skip_to(
    key: int, packet: av.Packet, packets: Iterator[av.Packet], codec: VideoCodecContext, scan: Scan, tick: Tick
) -> av.Packet:
    """Read on, from `packet`, to the packet of key frame `key` or else the last, and make the decoder ready for it.

    Reading packets is quick, and trusts no container's index.
    """
    codec.skip_frame = "ALL"
    while packet.pts is not None or packet.size:
        if packet.is_keyframe and packet.pts is not None and _number_at(scan, packet) >= key:
            break
        if scan.codec in _KEEP_HEADERS:
            with suppress(av.FFmpegError):
                codec.decode(packet)
        tick()
        packet = next(packets)
    codec.flush_buffers()
    codec.skip_frame = "DEFAULT"
    return packet


def _number_at(scan: Scan, stamped: av.Packet | av.VideoFrame) -> int:
    """The number of the frame that appears at a packet's or a frame's time stamp."""
    seconds = float((stamped.pts or 0) * (stamped.time_base or 0)) - scan.origin_seconds
    return int(np.searchsorted(scan.frame_seconds, seconds - 1e-6))


def _stands_alone(frame: av.VideoFrame) -> bool:
    """Whether a decoded frame really is a key frame, which needs no earlier one."""
    return frame.key_frame and frame.pict_type == PictureType.I and not frame.is_corrupt
