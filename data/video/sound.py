"""A video's sound as the networks hear it: mono, at one rate, in a player's time."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import count
from typing import NamedTuple

import av
import numpy as np
import soxr
from av.stream import Discard

from reelcap.data.errors import InputError
from reelcap.data.video.container.clock import JUMP_BACK_SECONDS
from reelcap.data.video.container.opening import Tick
from reelcap.data.video.downmix import (
    TURN_REACH,
    Weights,
    channel_names,
    channel_weights,
    form_of,
    is_plain,
    joined,
    track_weights,
)
from reelcap.data.video.scan import Scan

MAX_DRIFT_SECONDS = 0.05  # smaller gaps between packets are rounding in their time stamps

Chunk = tuple[int, np.ndarray]  # the first sample's position, and the samples


class Patch(NamedTuple):
    """A stretch of sound and the silence around it, in samples. Patches sort in an order in which they can be read."""

    start: int
    stop: int
    silence_before: int
    silence_after: int

    @property
    def length(self) -> int:
        return self.silence_before + self.stop - self.start + self.silence_after


class Sound:
    """Gives any stretch of the sound, silent where there is none. Starts must not decrease: the past is dropped."""

    def __init__(self, scan: Scan, rate_hz: int, tick: Tick = lambda: None, for_speech: bool = False) -> None:
        self.rate_hz = rate_hz
        self._scan = scan
        self._tick = tick
        self._for_speech = for_speech

    def samples(self, start: int, stop: int) -> np.ndarray:
        """The samples from position `start` up to `stop`, as float32."""
        if start == stop:
            return np.zeros(0, np.float32)
        if not self._needs_downmix:
            return self._tracks[0].samples(start, stop)[:, 0]
        mid_and_side = np.zeros((stop - start + 2 * TURN_REACH, 2), np.float32)
        for track in self._tracks:
            mid_and_side += track.samples(start - TURN_REACH, stop + TURN_REACH)
        return joined(*mid_and_side.T)

    def patch_at(self, length: int, centre_seconds: float, start_seconds: float, end_seconds: float) -> Patch:
        """The patch of `length` samples around `centre_seconds`, silent outside `start_seconds` to `end_seconds`."""
        first = round(centre_seconds * self.rate_hz) - length // 2
        low = max(first, round(start_seconds * self.rate_hz))
        high = min(first + length, round(end_seconds * self.rate_hz))
        return Patch(low, high, low - first, first + length - high)

    def patch(self, patch: Patch) -> np.ndarray:
        """A patch's samples, with its silence."""
        return np.pad(self.samples(patch.start, patch.stop), (patch.silence_before, patch.silence_after))

    @cached_property
    def _needs_downmix(self) -> bool:
        return needs_downmix(self._scan, self._tick)

    @cached_property
    def _tracks(self) -> list["_Track"]:
        sounds = self._scan.tracks.sounds
        if not sounds:
            raise InputError("its sound's codec is not one that FFmpeg decodes. Convert it to AAC")
        if not self._needs_downmix:
            mixes = [_MEAN]
        elif len(sounds) == 1:
            mixes = [_Mix(2, self._mix_by_layout)]
        else:
            mixes = [_weighted(row) for row in _weights_of_mono_tracks(self._scan, self._for_speech)]
        return [
            _Track(_chunks(self._scan, track, self.rate_hz, mix, self._tick), mix.signals)
            for track, mix in zip(sounds, mixes, strict=True)
        ]

    def _mix_by_layout(self, samples: np.ndarray, layout: av.AudioLayout) -> np.ndarray:
        return samples @ channel_weights(channel_names(layout), self._for_speech)


def needs_downmix(scan: Scan, tick: Tick) -> bool:
    """Whether a video's sound is more than plain mono or stereo. To tell, stereo is decoded to its end."""
    sounds = scan.tracks.sounds
    if len(sounds) != 1:
        return len(sounds) > 1
    with suppress(av.FFmpegError):  # reading the sound comes upon the same damage, if the sound is wanted
        return not is_plain(frame for frame, _ in _frames(scan, sounds[0], tick))
    return False


class _Mix(NamedTuple):
    """How a track's channels become one signal, or a mid and a side."""

    signals: int
    apply: Callable[[np.ndarray, av.AudioLayout], np.ndarray]
    """From samples (n, channels) and their layout to (n, signals)."""


# FFmpeg's own downmix to float is 1.414 times louder than the mean of the channels.
_MEAN = _Mix(1, lambda samples, layout: samples.mean(axis=1, keepdims=True))


def _weighted(weights: np.ndarray) -> _Mix:
    """The mix of a mono track that has these weights for the mid and the side."""
    return _Mix(2, lambda samples, layout: samples[:, :1] * weights)


def _weights_of_mono_tracks(scan: Scan, for_speech: bool) -> Weights:
    with scan.open() as container:
        names = tuple(channel_names(container.streams.audio[track].layout)[0] for track in scan.tracks.sounds)
    return track_weights(names, for_speech)


class _Track:
    """Gives any stretch of one track's chunks, and holds only those that may still be wanted."""

    def __init__(self, chunks: Iterator[Chunk], signals: int) -> None:
        self._chunks = chunks
        self._signals = signals
        self._held: deque[Chunk] = deque()

    def samples(self, start: int, stop: int) -> np.ndarray:
        """The samples from position `start` up to `stop`, as float32 (samples, signals)."""
        while not self._held or _end(self._held[-1]) < stop:
            chunk = next(self._chunks, None)
            if chunk is None:
                break
            self._held.append(chunk)
            while self._held and _end(self._held[0]) <= start:
                self._held.popleft()
        samples = np.zeros((stop - start, self._signals), np.float32)
        for position, part in self._held:
            low = max(start, position)
            high = min(stop, position + len(part))
            if low < high:
                samples[low - start : high - start] = part[low - position : high - position]
        return samples


class _Run:
    """Resamples one unbroken stretch of frames of one format."""

    def __init__(self, frame: av.AudioFrame, start_seconds: float, rate_hz: int, mix: _Mix) -> None:
        self.form = form_of(frame)
        self._mix = mix
        self.end_seconds = start_seconds
        self._position = round(start_seconds * rate_hz)
        self._to_float = av.AudioResampler(format="flt")
        self._resampler = soxr.ResampleStream(frame.sample_rate, rate_hz, mix.signals)

    def add(self, frame: av.AudioFrame) -> Chunk:
        self.end_seconds += frame.samples / frame.sample_rate
        interleaved = [part.to_ndarray().ravel() for part in self._to_float.resample(frame)]
        mixed = self._mix.apply(np.concatenate(interleaved).reshape(-1, frame.layout.nb_channels), frame.layout)
        mixed[~np.isfinite(mixed)] = 0
        return self._placed(self._resampler.resample_chunk(mixed))

    def finish(self) -> Chunk:
        return self._placed(self._resampler.resample_chunk(np.zeros((0, self._mix.signals), np.float32), last=True))

    def _placed(self, samples: np.ndarray) -> Chunk:
        """The run's next samples, with their position in the whole sound."""
        self._position += len(samples)
        return self._position - len(samples), samples


def _chunks(scan: Scan, track: int, rate_hz: int, mix: _Mix, tick: Tick) -> Iterator[Chunk]:
    """A track as mixed chunks at `rate_hz`. A new run begins at each gap, jump of the clock or change of format."""
    shifts = np.array([0.0, *scan.shifts.values()])
    shift = 0.0
    run = None
    for frame, picture_seconds in _frames(scan, track, tick):
        expected = run.end_seconds if run else 0.0
        stamp = expected - shift if frame.time is None else frame.time - scan.origin_seconds
        earlier_shift = shift
        if scan.shifts and abs(stamp + shift - expected) > JUMP_BACK_SECONDS:
            # The sound's clock jumps as the pictures' does, though some packets sooner or later.
            shift = float(shifts[np.abs(stamp + shifts - picture_seconds).argmin()])
        jumped = shift != earlier_shift
        seconds = stamp + shift
        if run is None:
            run = _Run(frame, seconds, rate_hz, mix)
        elif jumped or run.form != form_of(frame) or seconds > expected + MAX_DRIFT_SECONDS:
            yield run.finish()
            run = _Run(frame, seconds if jumped else max(seconds, expected), rate_hz, mix)
        yield run.add(frame)
    if run:
        yield run.finish()


def _frames(scan: Scan, track: int, tick: Tick) -> Iterator[tuple[av.AudioFrame, float]]:
    """The decoded frames of a track. If the clock jumps, each has the time of the pictures beside it in the file."""
    with scan.open() as container:
        sound = container.streams.audio[track]
        if scan.container in ("mov", "mxf"):  # these can skip the bytes of the other streams
            for stream in container.streams:
                if stream.index != sound.index:
                    stream.discard = Discard.all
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


def _end(chunk: Chunk) -> int:
    position, samples = chunk
    return position + len(samples)
