"""A video's frames through PyAV, skipping long stretches that nobody wants."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import cast

import av
import numpy as np
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType

from reelcap.data.video.container.clock import film_packets
from reelcap.data.video.container.opening import Tick
from reelcap.data.video.scan import Scan

THREADED_PIXELS = range(1280 * 720, 4096 * 2304)  # below, threads gain nothing; above, they cost too much memory
SEEKS = {"h264", "hevc", "vp9", "libdav1d"}
"""Decoders for which tests show that starting again at a key frame gives the frames of a whole reading."""
SHORTEST_SEEK = 32
"""In frames. A decoder may hold some of these already."""
_KEEP_HEADERS = {"h264", "hevc"}
"""Their key frames may rely on parameters that an earlier packet brought."""


def pyav_frames(scan: Scan, tick: Tick, wanted: Callable[[], int] = lambda: 0) -> Iterator[tuple[int, av.VideoFrame]]:
    """Each frame that decodes, with its number in the scan. Those before `wanted()` may be left out.

    If a key frame proves not to be one, the video is read again from its start, with no seeking.
    """
    last = len(scan.frame_seconds) - 1
    with scan.open() as container:
        film = container.streams.video[scan.tracks.film]
        codec, packets = film.codec_context, film_packets(film, scan.shifts, bool(scan.usable_bytes))
        pixels = codec.width * codec.height
        if codec.name != scan.codec:
            codec = cast(VideoCodecContext, av.CodecContext.create(scan.codec, "r"))
        codec.thread_type, codec.thread_count = "AUTO", 2 if pixels in THREADED_PIXELS else 1
        number, given, started, landing = -1, -1, False, 0
        for packet in packets:
            tick()
            if given >= 0 and not landing and (key := _key_frame_before(scan, wanted())) > given + SHORTEST_SEEK:
                landing, packet = key, _skip_to(key, packet, packets, codec, scan, tick)
            started = started or packet.is_keyframe
            try:
                frames = codec.decode(packet) if started else []
            except av.FFmpegError:
                number += 1
                continue
            for frame in frames:
                number = _number_at(scan, frame) if scan.stamped and frame.pts is not None else number + 1
                if landing and number == landing and _stands_alone(frame):
                    landing = 0
                if not landing:
                    yield (given := min(number, last)), frame
            if landing and number > landing + SHORTEST_SEEK:
                break
    if landing:
        yield from (numbered for numbered in pyav_frames(scan, tick) if numbered[0] > given)


def _key_frame_before(scan: Scan, number: int) -> int:
    """The last at or before it from which this decoder may start; 0 if there is none."""
    count = scan.key_frames.searchsorted(number, side="right") if scan.codec in SEEKS else 0
    return int(scan.key_frames[count - 1]) if count else 0


def _skip_to(
    key: int, packet: av.Packet, packets: Iterator[av.Packet], codec: VideoCodecContext, scan: Scan, tick: Tick
) -> av.Packet:
    """That key frame's packet, or else the last. Reading packets is quick, and trusts no container's index."""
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
    seconds = float((stamped.pts or 0) * (stamped.time_base or 0)) - scan.origin_seconds
    return int(np.searchsorted(scan.frame_seconds, seconds - 1e-6))


def _stands_alone(frame: av.VideoFrame) -> bool:
    return frame.key_frame and frame.pict_type == PictureType.I and not frame.is_corrupt
