"""A video's sound as the networks hear it: mono, at one rate, in a player's time."""

from collections import deque
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import av
import numpy as np
import soxr

from reelcap.data.errors import InputError
from reelcap.data.video.container.clock import JUMP_BACK_SECONDS
from reelcap.data.video.container.opening import Tick
from reelcap.data.video.scan import Scan

MAX_DRIFT_SECONDS = 0.05  # smaller gaps between packets are rounding in their time stamps

Chunk = tuple[int, np.ndarray]  # the first sample's position, and the samples


class Patch(NamedTuple):
    """A stretch of sound and the silence around it, in samples. Patches sort in an order in which they can be read."""

    start: int
    stop: int
    silence_before: int
    silence_after: int


class Sound:
    """Gives any stretch of the sound, silent where there is none. Starts must not decrease: the past is dropped."""

    def __init__(self, scan: Scan, rate_hz: int, tick: Tick = lambda: None) -> None:
        self.rate_hz = rate_hz
        self._chunks = _chunks(scan, rate_hz, tick)
        self._held: deque[Chunk] = deque()

    def samples(self, start: int, stop: int) -> np.ndarray:
        """The samples from position `start` up to `stop`, as float32."""
        while not self._held or _end(self._held[-1]) < stop:
            chunk = next(self._chunks, None)
            if chunk is None:
                break
            self._held.append(chunk)
            while self._held and _end(self._held[0]) <= start:
                self._held.popleft()
        samples = np.zeros(stop - start, np.float32)
        for position, part in self._held:
            low = max(start, position)
            high = min(stop, position + len(part))
            if low < high:
                samples[low - start : high - start] = part[low - position : high - position]
        return samples

    def patch_at(self, length: int, centre_seconds: float, start_seconds: float, end_seconds: float) -> Patch:
        """The patch of `length` samples around `centre_seconds`, silent outside `start_seconds` to `end_seconds`."""
        first = round(centre_seconds * self.rate_hz) - length // 2
        low = max(first, round(start_seconds * self.rate_hz))
        high = min(first + length, round(end_seconds * self.rate_hz))
        return Patch(low, high, low - first, first + length - high)

    def patch(self, patch: Patch) -> np.ndarray:
        """A patch's samples, with its silence."""
        return np.pad(self.samples(patch.start, patch.stop), (patch.silence_before, patch.silence_after))


class _Run:
    """Resamples one unbroken stretch of frames of one format."""

    def __init__(self, frame: av.AudioFrame, start_seconds: float, rate_hz: int) -> None:
        self.form = _form(frame)
        self.end_seconds = start_seconds
        self._position = round(start_seconds * rate_hz)
        self._to_float = av.AudioResampler(format="flt")
        self._resampler = soxr.ResampleStream(frame.sample_rate, rate_hz, 1)

    def add(self, frame: av.AudioFrame) -> Chunk:
        self.end_seconds += frame.samples / frame.sample_rate
        interleaved = [part.to_ndarray().ravel() for part in self._to_float.resample(frame)]
        # FFmpeg's own downmix to float is 1.414 times louder than the mean of the channels.
        mono = np.concatenate(interleaved).reshape(-1, frame.layout.nb_channels).mean(axis=1)
        return self._placed(self._resampler.resample_chunk(np.nan_to_num(mono, posinf=0, neginf=0)))

    def finish(self) -> Chunk:
        return self._placed(self._resampler.resample_chunk(np.zeros(0, np.float32), last=True))

    def _placed(self, samples: np.ndarray) -> Chunk:
        """The run's next samples, with their position in the whole sound."""
        self._position += len(samples)
        return self._position - len(samples), samples


def _chunks(scan: Scan, rate_hz: int, tick: Tick) -> Iterator[Chunk]:
    """The sound as mono chunks at `rate_hz`. A new run begins at each gap, jump of the clock or change of format."""
    shifts = np.array([0.0, *scan.shifts.values()])
    shift = 0.0
    run = None
    for frame, picture_seconds in _frames(scan, tick):
        expected = run.end_seconds if run else 0.0
        stamp = expected - shift if frame.time is None else frame.time - scan.origin_seconds
        earlier_shift = shift
        if scan.shifts and abs(stamp + shift - expected) > JUMP_BACK_SECONDS:
            # The sound's clock jumps as the pictures' does, though some packets sooner or later.
            shift = float(shifts[np.abs(stamp + shifts - picture_seconds).argmin()])
        jumped = shift != earlier_shift
        seconds = stamp + shift
        if run is None:
            run = _Run(frame, seconds, rate_hz)
        elif jumped or run.form != _form(frame) or seconds > expected + MAX_DRIFT_SECONDS:
            yield run.finish()
            run = _Run(frame, seconds if jumped else max(seconds, expected), rate_hz)
        yield run.add(frame)
    if run:
        yield run.finish()


def _frames(scan: Scan, tick: Tick) -> Iterator[tuple[av.AudioFrame, float]]:
    """The decoded frames of sound. If the clock jumps, each has the time of the pictures beside it in the file."""
    if scan.tracks.sound is None:
        raise InputError("its sound's codec is not one that FFmpeg decodes. Convert it to AAC")
    with scan.open() as container:
        sound = container.streams.audio[scan.tracks.sound]
        film = container.streams.video[scan.tracks.film]
        packets = container.demux(sound, film) if scan.shifts else container.demux(sound)
        film_packet_numbers = count()
        shift = 0.0
        picture_seconds = 0.0
        for packet in packets:
            tick()
            if packet.stream.index == film.index:
                shift = scan.shifts.get(next(film_packet_numbers), shift)
                if packet.dts is not None and packet.time_base:
                    picture_seconds = float(packet.dts * packet.time_base) + shift - scan.origin_seconds
                continue
            try:
                yield from ((frame, picture_seconds) for frame in sound.decode(packet) if frame.samples)
            except av.FFmpegError:
                continue  # a damaged packet is a moment of silence


def _form(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


def _end(chunk: Chunk) -> int:
    position, samples = chunk
    return position + len(samples)
