"""When each frame appears in a player. That is found from the packets, because headers lie."""

import math
from array import array
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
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
JUMP_FORWARD_SECONDS, JUMP_BACK_SECONDS = 10.0, 0.1
"""Beyond these, FFmpeg too takes a transport or program stream's clock to have been set anew."""
_PACKETS_LATE = 3
"""The demuxer gives a picture only when later ones have begun, and so after the sound that follows it."""
_SoundFills = Callable[[int | None, int, float], bool]
"""Whether the sound between two rows' packets, or before the second's, lasts for most of so many seconds."""


@dataclass(frozen=True)
class Timeline:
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
    """The numbers of those at which the container says that decoding can begin. None are known unless `stamped`."""

    @property
    def start_seconds(self) -> float:
        return float(self.frame_seconds[0])

    @property
    def duration_seconds(self) -> float:
        """Of the pictures."""
        return self.end_seconds - self.start_seconds


def may_jump(container: InputContainer) -> bool:
    return container.format.name in ("mpegts", "mpeg")


def film_packets(film: VideoStream, shifts: Mapping[int, float], cut_off: bool) -> Iterator[av.Packet]:
    """On one unbroken clock, and without the part of a packet in which a file that is `cut_off` ends."""
    assert film.time_base
    ticks = 0
    for number, packet in enumerate(cast(InputContainer, film.container).demux(film)):
        ticks = round(shifts[number] / film.time_base) if number in shifts else ticks
        if ticks and packet.pts is not None:
            packet.pts += ticks
        if not (cut_off and packet.is_corrupt):
            yield packet


def read_timeline(
    film: VideoStream, cut_off: bool, reopen: Callable[[], InputContainer], tick: Tick, most_frames: float = math.inf
) -> Timeline:
    container = cast(InputContainer, film.container)
    (shown, decoded, lengths, is_key, numbers), hidden = _packets(film, cut_off, may_jump(container), tick, most_frames)
    if not len(shown):
        raise Unreadable("its video stream holds no frames that can be decoded")
    lengths = np.where(lengths > 0, lengths, 1 / float(film.guessed_rate or 1 / FALLBACK_FRAME_SECONDS))
    shifts, sound_fills = {}, _sound_test(reopen, film.index, numbers, tick)
    if may_jump(container) and (jumps := _jumps(decoded, sound_fills)):
        shifts = _close_up(jumps, shown, decoded, lengths)
    if np.isnan(shown).any() or (np.diff(decoded) < -1).any():  # no clock, or one that starts again
        stamped, times = False, np.nan_to_num(shown[0]) + np.cumsum(lengths) - lengths
    else:  # AVI stamps packets in the order of decoding, even where frames are shown in another
        stamped = not (film.codec_context.has_b_frames and (np.diff(shown) >= 0).all())
        order = np.argsort(shown, kind="stable")
        times, lengths, is_key = shown[order], lengths[order], is_key[order]
    require_length(times[-1] - times[0], len(times))

    is_guessed = not stamped or container.format.name == "avi"  # which stores no times, so FFmpeg makes them up
    first = float((film.start_time or 0) * (film.time_base or 0) if is_guessed else times[0])
    delay = 0.0 if container.start_time is None else round(first - container.start_time / av.time_base, 6)
    jumped = may_jump(container) and delay > JUMP_FORWARD_SECONDS and not sound_fills(None, 0, delay)
    delay = 0.0 if delay < LEAST_DELAY_SECONDS or jumped else delay
    return Timeline(
        frame_seconds=times - times[0] + delay,
        end_seconds=float(times[-1] - times[0] + lengths[-1] + delay),
        origin_seconds=float(times[0] - delay),
        shifts={int(numbers[row]): shift for row, shift in shifts.items()},
        stamped=stamped,
        hidden_packets=hidden,
        key_frames=np.flatnonzero(is_key * stamped),
    )


def _packets(film: VideoStream, cut_off: bool, jumpy: bool, tick: Tick, most: float) -> tuple[np.ndarray, int]:
    """Presentation times, decoding times and lengths in seconds (NaN if absent), 1 for each key frame, and numbers.

    Also the count of the packets that are left out.
    """
    unit = float(film.time_base or 0)
    rows, hidden, started, played = array("d"), 0, False, 0.0
    for number, packet in enumerate(film_packets(film, {}, cut_off)):
        tick()
        if not packet.size:
            continue
        started = started or packet.is_keyframe
        if packet.is_discard or not started:
            hidden += 1
            continue
        rows.extend(math.nan if value is None else value * unit for value in (packet.pts, packet.dts, packet.duration))
        rows.extend((packet.is_keyframe, number))
        played = played + (packet.duration or 0) * unit if jumpy else rows[-5] - rows[0]
        require_length(played, len(rows) // 5)
        if len(rows) >= 5 * most:
            break
    return np.array(rows).reshape(-1, 5).T, hidden


def _jumps(decoded: np.ndarray, sound_fills: _SoundFills) -> list[int]:
    """The rows before which the clock was set anew. If the sound goes on meanwhile, the picture only stood still."""
    rows = np.flatnonzero(~np.isnan(decoded))
    if not (steps := np.diff(decoded[rows])).size:
        return []
    odd = (steps < -JUMP_BACK_SECONDS) | (steps > np.median(steps) + JUMP_FORWARD_SECONDS)
    gaps = zip(rows[:-1][odd], rows[1:][odd], strict=True)
    return [int(after) for before, after in gaps if not sound_fills(before, after, decoded[after] - decoded[before])]


def _close_up(jumps: list[int], shown: np.ndarray, decoded: np.ndarray, lengths: np.ndarray) -> dict[int, float]:
    """Move each stretch's times, in place, so that it begins where the one before it ends. Gives the shifts, by row."""
    shifts = {}
    # FFmpeg takes a time that a program stream leaves out from a later packet, which may be on another clock.
    shown[(shown < decoded) | (shown > decoded + JUMP_FORWARD_SECONDS)] = math.nan
    for before, first, end in zip([0, *jumps], jumps, [*jumps[1:], len(shown)], strict=False):
        ended = np.nanmax(np.fmax(shown[before:first], decoded[before:first]) + lengths[before:first])
        shifts[first] = shift = float(ended - np.nanmin(np.fmax(shown[first:end], decoded[first:end])))
        shown[first:end] += shift
        decoded[first:end] = np.fmax(decoded[first:end] + shift, np.nanmax(decoded[before:first]))
    return shifts


def _sound_test(reopen: Callable[[], InputContainer], film: int, numbers: np.ndarray, tick: Tick) -> _SoundFills:
    """It reads the file when it is first asked."""

    @cache
    def heard_before() -> list[float]:
        """The seconds of sound before each of the film's packets."""
        seconds, heard = 0.0, []
        with reopen() as container:
            for packet in container.demux(container.streams[film], *container.streams.audio[:1]):
                tick()
                if packet.stream.index == film:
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
