"""What a video really holds, found from its packets, because headers lie."""

import math
from array import array
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from data.video.faults import Unreadable, require_length, require_size, require_whole
from data.video.kinds import KINDS

Tick = Callable[[], None]
"""Called for each packet or frame read, so that a watchdog can tell slow work from none."""

ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
"""PyAV 18 needs this for tags in Latin-1. PyAV 19 no longer has it."""
FALLBACK_FRAME_SECONDS = 1 / 25
_NOT_VIDEOS = {"tty", "hls", "dash", "concat"}  # text that FFmpeg would draw, and lists of other files


@dataclass(frozen=True)
class Scan:
    path: Path
    container: str
    codec: str
    pixel_aspect: float
    frame_seconds: np.ndarray
    """When each frame appears, ascending from 0."""
    duration_seconds: float
    origin_seconds: float
    """The file's own clock at the first frame; sound is placed by it."""
    stamped: bool
    """Whether a decoded frame's time stamp can be believed. If not, frames are counted as they come."""
    hidden_packets: int
    """Packets that give no frame to show: those before the first key frame, or cut by an edit list."""
    has_sound: bool
    key_frames: np.ndarray
    """The numbers of those at which the container says that decoding can begin. None are known unless `stamped`."""
    track: int = 0
    """The film's position among the video streams."""
    other_tracks: int = 0


def open_video(path: Path) -> InputContainer:
    try:
        # An absolute path is never taken for a URL, and a file's content cannot name one either.
        return av.open(str(path.absolute()), options={"protocol_whitelist": "file"}, **ANY_TAGS)
    except (PermissionError, FileNotFoundError):
        raise
    except av.FFmpegError as error:
        raise Unreadable("not a video (no known format matches its content)") from error


def _picture_track(container: InputContainer, path: Path, tick: Tick) -> int:
    """The first video stream that is not cover art, or a still picture or a few beside a film."""
    if container.format.name in _NOT_VIDEOS:
        raise Unreadable("not a video (it holds text or a playlist)")
    streams = container.streams.video
    tracks = [at for at, stream in enumerate(streams) if not stream.disposition & av.stream.Disposition.attached_pic]
    if not tracks:
        raise Unreadable("no video stream (it holds only sound)" if container.streams.audio else "no video stream")
    if len(tracks) == 1:
        return tracks[0]
    packets: Counter[int] = Counter()
    with open_video(path) as again:
        for packet in again.demux(video=tracks):
            tick()
            packets[packet.stream.index] += packet.size > 0
    counts = {track: packets[streams[track].index] for track in tracks}
    return next((track for track in tracks if counts[track] > max(1, max(counts.values()) / 10)), tracks[0])


def video_kinds(path: Path, tick: Tick = lambda: None) -> tuple[str, ...]:
    """Packets are read only to choose among several tracks, so this is as quick for a film as for a clip."""
    require_whole(path)
    with open_video(path) as container:
        film = container.streams.video[_picture_track(container, path, tick)]
        return tuple(name for name, fits in KINDS.items() if film.codec_context and fits(film))


def scan_video(path: Path, tick: Tick = lambda: None) -> Scan:
    require_whole(path)
    with open_video(path) as container:
        stream = container.streams.video[track := _picture_track(container, path, tick)]
        codec = stream.codec_context
        if codec is None or not stream.time_base:
            raise Unreadable("its video codec is not one that FFmpeg decodes. Convert it to H.264")
        require_size(codec.width, codec.height)
        (shown, decoded, lengths, is_key), hidden = _packets(container, stream, tick)
        if not len(shown):
            raise Unreadable("its video stream holds no frames that can be decoded")
        usual = 1 / float(stream.guessed_rate) if stream.guessed_rate else FALLBACK_FRAME_SECONDS
        lengths = np.where(lengths > 0, lengths, usual)
        if np.isnan(shown).any() or (np.diff(decoded) < -1).any():  # no clock, or one that starts again
            stamped, times = False, np.nan_to_num(shown[0]) + np.cumsum(lengths) - lengths
        else:  # AVI stamps packets in the order of decoding, even where frames are shown in another
            stamped = not (codec.has_b_frames and (np.diff(shown) >= 0).all())
            order = np.argsort(shown, kind="stable")
            times, lengths, is_key = shown[order], lengths[order], is_key[order]
        return Scan(
            path=path,
            container=container.format.name.split(",")[0],
            codec=codec.name,
            pixel_aspect=float(stream.sample_aspect_ratio or 1),
            frame_seconds=times - times[0],
            duration_seconds=float(times[-1] - times[0] + lengths[-1]),
            origin_seconds=float(times[0]),
            stamped=stamped,
            hidden_packets=hidden,
            has_sound=bool(container.streams.audio),
            key_frames=np.flatnonzero(is_key * stamped),
            track=track,
            other_tracks=len(container.streams.video) - 1,
        )


def _packets(container: InputContainer, stream: VideoStream, tick: Tick) -> tuple[np.ndarray, int]:
    """Presentation times, decoding times and lengths in seconds (NaN if absent), and 1 for each key frame.

    Also the count of the packets that are left out.
    """
    unit = float(stream.time_base or 0)
    rows, hidden, started = array("d"), 0, False
    for packet in container.demux(stream):
        tick()
        if not packet.size:
            continue
        started = started or packet.is_keyframe
        if packet.is_discard or not started:
            hidden += 1
            continue
        rows.extend(math.nan if value is None else value * unit for value in (packet.pts, packet.dts, packet.duration))
        rows.append(packet.is_keyframe)
        require_length(rows[-4] - rows[0], len(rows) // 4)
    return np.array(rows).reshape(-1, 4).T, hidden
