"""When each frame appears in a player. That is found from the packets, because headers lie."""

import math
from array import array
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import cast

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from reelcap.data.video.container.opening import Tick
from reelcap.data.video.faults import Unreadable, require_length

FALLBACK_FRAME_SECONDS = 1 / 25
LEAST_DELAY_SECONDS = 0.1
"""Pictures that begin sooner than this after the sound begin at 0. That much is only the encoders' delay."""
JUMP_FORWARD_SECONDS = 10.0
JUMP_BACK_SECONDS = 0.1
"""Beyond these two, FFmpeg too takes a transport or program stream's clock to have been set anew."""
_PACKETS_LATE = 3
"""The demuxer gives a picture only when later ones have begun, and so after the sound that follows it."""
_SoundFills = Callable[[int | None, int, float], bool]
"""Whether the sound between two rows' packets, or before the second's, lasts for most of so many seconds."""


@dataclass(frozen=True)
class Timeline:
    """When a video's frames appear, and how its packets' times relate to that."""

    frame_seconds: np.ndarray
    """When each frame appears, ascending. Like a player's, this time counts from the start of the container."""
    end_seconds: float
    origin_seconds: float
    """The file's own clock at time 0."""
    shifts: Mapping[int, float]
    """For each jump of that clock, by the number of the packet after it: the seconds to add to it from there on."""
    stamped: bool
    """Whether a decoded frame's time stamp can be believed. If not, frames are counted as they come."""
    hidden_packets: int
    """Packets that give no frame to show: those before the first key frame, or cut by an edit list."""
    key_frames: np.ndarray
    """The numbers of the frames at which the container says that decoding can begin. Empty unless `stamped`."""

    @property
    def start_seconds(self) -> float:
        return float(self.frame_seconds[0])

    @property
    def duration_seconds(self) -> float:
        """How long the pictures last."""
        return self.end_seconds - self.start_seconds


@dataclass(frozen=True)
class _Packets:
    """The packets that give frames, a row for each in the order of the file. Times are in seconds, or NaN if absent."""

    shown: np.ndarray
    decoded: np.ndarray
    lengths: np.ndarray
    is_key: np.ndarray
    numbers: np.ndarray
    """Each one's position among all the film's packets."""
    hidden: int
    """How many packets are left out because they give no frame to show."""


def may_jump(container: InputContainer) -> bool:
    """Whether this is a transport or program stream, whose clock may be set anew at any point."""
    return container.format.name in ("mpegts", "mpeg")


def film_packets(film: VideoStream, shifts: Mapping[int, float], cut_off: bool) -> Iterator[av.Packet]:
    """The film's packets, moved by `shifts` onto one unbroken clock.

    If the file is `cut_off`, the part of a packet in which it ends is left out.
    """
    assert film.time_base
    ticks = 0
    for number, packet in enumerate(cast(InputContainer, film.container).demux(film)):
        if number in shifts:
            ticks = round(shifts[number] / film.time_base)
        if ticks and packet.pts is not None:
            packet.pts += ticks
        if not (cut_off and packet.is_corrupt):
            yield packet


def read_timeline(
    film: VideoStream, cut_off: bool, reopen: Callable[[], InputContainer], tick: Tick, most_frames: float = math.inf
) -> Timeline:
    """Work out the film's timeline from its packets, without decoding them. It covers the first `most_frames`."""
    container = cast(InputContainer, film.container)
    packets = _read_packets(film, cut_off, tick, most_frames)
    sound_fills = _sound_test(reopen, film.index, packets.numbers, tick)
    shifts = {}
    if may_jump(container) and (jumps := _jumps(packets.decoded, sound_fills)):
        shifts = _close_up(jumps, packets)

    if np.isnan(packets.shown).any() or (np.diff(packets.decoded) < -1).any():  # no clock, or one that starts again
        stamped = False
        order = np.arange(len(packets.shown))
        times = np.nan_to_num(packets.shown[0]) + np.cumsum(packets.lengths) - packets.lengths
    else:  # AVI stamps packets in the order of decoding, even where frames are shown in another
        stamped = not (film.codec_context.has_b_frames and (np.diff(packets.shown) >= 0).all())
        order = np.argsort(packets.shown, kind="stable")
        times = packets.shown[order]
    require_length(times[-1] - times[0], len(times))

    is_guessed = not stamped or container.format.name == "avi"  # AVI stores no times, so FFmpeg makes them up
    first_picture = (film.start_time or 0) * (film.time_base or 0) if is_guessed else times[0]
    delay = _delay(container, float(first_picture), sound_fills)
    return Timeline(
        frame_seconds=times - times[0] + delay,
        end_seconds=float(times[-1] - times[0] + packets.lengths[order[-1]] + delay),
        origin_seconds=float(times[0] - delay),
        shifts=shifts,
        stamped=stamped,
        hidden_packets=packets.hidden,
        key_frames=np.flatnonzero(packets.is_key[order]) if stamped else np.empty(0, np.intp),
    )


def _read_packets(film: VideoStream, cut_off: bool, tick: Tick, most_frames: float) -> _Packets:
    """The times of the film's packets. A film that is too long is refused as soon as that shows."""
    unit = float(film.time_base or 0)
    clock_may_jump = may_jump(cast(InputContainer, film.container))
    values = array("d")  # five for each packet; millions of tuples would take too much memory
    count = 0
    hidden = 0
    started = False
    played_seconds = 0.0
    for number, packet in enumerate(film_packets(film, {}, cut_off)):
        tick()
        if not packet.size:
            continue
        started = started or packet.is_keyframe
        if packet.is_discard or not started:
            hidden += 1
            continue
        times = [math.nan if ticks is None else ticks * unit for ticks in (packet.pts, packet.dts, packet.duration)]
        values.extend((*times, packet.is_keyframe, number))
        count += 1
        if clock_may_jump:
            played_seconds += (packet.duration or 0) * unit
        else:
            played_seconds = times[0] - values[0]
        require_length(played_seconds, count)
        if count >= most_frames:
            break
    if not count:
        raise Unreadable("its video stream holds no frames that can be decoded")
    shown, decoded, lengths, is_key, numbers = np.array(values).reshape(count, 5).T
    usual_length = 1 / float(film.guessed_rate or 1 / FALLBACK_FRAME_SECONDS)
    return _Packets(shown, decoded, np.where(lengths > 0, lengths, usual_length), is_key, numbers, hidden)


def _delay(container: InputContainer, first_picture_seconds: float, sound_fills: _SoundFills) -> float:
    """How long a player waits for the first picture, whose time is given on the file's own clock."""
    if container.start_time is None:
        return 0.0
    delay = round(first_picture_seconds - container.start_time / av.time_base, 6)
    is_jump = may_jump(container) and delay > JUMP_FORWARD_SECONDS and not sound_fills(None, 0, delay)
    return 0.0 if delay < LEAST_DELAY_SECONDS or is_jump else delay


def _jumps(decoded: np.ndarray, sound_fills: _SoundFills) -> list[int]:
    """The rows before which the clock was set anew. If the sound goes on meanwhile, the picture only stood still."""
    rows = np.flatnonzero(~np.isnan(decoded))
    intervals = np.diff(decoded[rows])
    if not intervals.size:
        return []
    odd = (intervals < -JUMP_BACK_SECONDS) | (intervals > np.median(intervals) + JUMP_FORWARD_SECONDS)
    gaps = zip(rows[:-1][odd], rows[1:][odd], strict=True)
    return [int(after) for before, after in gaps if not sound_fills(before, after, decoded[after] - decoded[before])]


def _close_up(jumps: list[int], packets: _Packets) -> dict[int, float]:
    """Move the times after each jump, in place, so that they begin where those before it end.

    Returns the seconds that were added, by the number of the packet after each jump.
    """
    shown = packets.shown
    decoded = packets.decoded
    # FFmpeg takes a time that a program stream leaves out from a later packet, which may be on another clock.
    shown[(shown < decoded) | (shown > decoded + JUMP_FORWARD_SECONDS)] = math.nan
    stretches = [slice(start, stop) for start, stop in pairwise([0, *jumps, len(shown)])]
    shifts = {}
    for before, after in pairwise(stretches):
        end_of_before = np.nanmax(np.fmax(shown[before], decoded[before]) + packets.lengths[before])
        start_of_after = np.nanmin(np.fmax(shown[after], decoded[after]))
        shift = float(end_of_before - start_of_after)
        shown[after] += shift
        decoded[after] = np.fmax(decoded[after] + shift, np.nanmax(decoded[before]))
        shifts[int(packets.numbers[after.start])] = shift
    return shifts


def _sound_test(reopen: Callable[[], InputContainer], film_index: int, numbers: np.ndarray, tick: Tick) -> _SoundFills:
    """A test of whether sound fills a gap between two of the film's rows. It reads the file when it is first asked."""

    @cache
    def heard_before() -> list[float]:
        """The seconds of sound before each of the film's packets."""
        heard = []
        seconds = 0.0
        with reopen() as container:
            for packet in container.demux(container.streams[film_index], *container.streams.audio[:1]):
                tick()
                if packet.stream.index == film_index:
                    heard.append(seconds)
                else:
                    seconds += float((packet.duration or 0) * (packet.time_base or 0))
        return heard

    def fills(before: int | None, after: int, seconds: float) -> bool:
        if seconds <= 0:
            return False
        since = 0.0 if before is None else heard_before()[max(0, int(numbers[before]) - _PACKETS_LATE)]
        return heard_before()[int(numbers[after])] - since > seconds / 2

    return fills
