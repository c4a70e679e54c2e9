"""Videos in, features out: joins the decoding processes to the networks, for the store and for `caption` alike."""

import time
from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from contextlib import closing
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache as once
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from reelcap.data.digests import Hashed
from reelcap.data.store.identity import Identity
from reelcap.data.video.channel import Keep
from reelcap.data.video.decoders import decode_all
from reelcap.data.video.grid import Cutting
from reelcap.data.video.messages import DecodeRequest, Done, End, Failed, Frames, Listening, Patches, Start
from reelcap.extractors.spec import PATCH_SAMPLES, SAMPLE_RATE_HZ, ExtractorSpec
from reelcap.pipeline.devices.resources import decoder_count
from reelcap.pipeline.devices.transfers import SharedUploader
from reelcap.pipeline.features.inference_threads import inference_thread_count, inference_threads
from reelcap.pipeline.features.networks import Network
from reelcap.pipeline.features.samplings import sampling, step_rows
from reelcap.pipeline.features.window_batches import ClipWindows, Piece, Window, WindowQueue, prepare_piece
from reelcap.pipeline.settings.extract import ExtractSettings

PATIENCE_SECONDS = 15.0
"""How long a decoded clip may wait for other videos to fill its last batches."""
MANY_VIDEOS = 4
"""Fewer may have too few batches to run side by side."""


class VideoToExtract(NamedTuple):
    path: Path
    identities: Sequence[Identity]
    cutting: Cutting = None
    hashed: Hashed | None = None


@dataclass(frozen=True)
class Extracted:
    """The features of a video, or of one window of it."""

    start_seconds: float
    end_seconds: float
    features: dict[Identity, np.ndarray]
    precisions: dict[Identity, str]
    has_sound: bool
    filmstrip: bytes
    damaged_frames: int
    video_seconds: float


Outcome = Extracted | Done | Failed


class _Clip:
    """A span of a video, from its first decoded frame to its last network output."""

    def __init__(self, start: Start, identities: Sequence[Identity], queues: Mapping[Identity, WindowQueue]) -> None:
        self.start = start
        self._end = End(b"")
        self.ended_at: float | None = None
        self._windows = {
            identity: windows_of(start, queues[identity].network.spec, identity.steps) for identity in identities
        }
        by_network: dict[WindowQueue, list[Window]] = defaultdict(list)
        for identity, windows in self._windows.items():
            by_network[queues[identity]] += windows
        self._inputs = {queue: ClipWindows(queue, windows) for queue, windows in by_network.items()}
        self._source = {identity: self._inputs[queues[identity]] for identity in identities}

    def add(self, message: Frames | Patches | End, threads: Executor) -> None:
        if isinstance(message, End):
            self._end, self.ended_at = message, time.monotonic()
            return
        takers = [inputs for queue, inputs in self._inputs.items() if is_for(message, queue.network.spec)]
        rows = {inputs: some for inputs in takers if (some := inputs.needed_rows(message.numbers))}
        if not rows:
            return
        piece = message.samples if isinstance(message, Patches) else message.pixels
        prepared = threads.submit(prepare_piece, piece, {inputs.batches.network: some for inputs, some in rows.items()})
        for inputs, some in rows.items():
            inputs.add(Piece([message.numbers[row] for row in some], prepared))

    @property
    def complete(self) -> bool:
        return self.ended_at is not None and all(inputs.complete for inputs in self._inputs.values())

    def outcome(self) -> Extracted:
        features = {identity: self._features(identity) for identity in self._windows}
        precisions = {identity: source.batches.network.precision for identity, source in self._source.items()}
        span, end = self.start, self._end
        return Extracted(
            span.start_seconds,
            span.end_seconds,
            features,
            precisions,
            span.has_sound,
            end.filmstrip,
            end.damaged_frames,
            span.video_seconds,
        )

    def _features(self, identity: Identity) -> np.ndarray:
        source, windows = self._source[identity], self._windows[identity]
        network = source.batches.network
        if not windows:
            return np.zeros((identity.steps, _sound_width(network)), np.float32)
        rows = step_rows(network.spec, identity.steps, self.start.end_seconds - self.start.start_seconds)
        return np.array(
            [source.outputs[window][row] for window, some in zip(windows, rows, strict=True) for row in some]
        )


def extract_videos(
    videos: Sequence[VideoToExtract],
    networks: Mapping[Identity, Network],
    settings: ExtractSettings,
) -> Generator[tuple[int, Outcome] | None, None, None]:
    """For each video's position: its clips in order, then `Done` or `Failed`. Videos may finish in any order.

    Yields None between batches and while waiting, so that the caller can keep its own deadlines.
    """
    if not videos:
        return
    shared = {network: WindowQueue(network) for network in networks.values()}  # by grids of any number of steps
    queues = {identity: shared[network] for identity, network in networks.items()}
    pending: dict[int, deque[_Clip | Done | Failed]] = {}
    running: deque[Future] = deque()
    device = next(iter(shared)).device
    # Fixed batches promise the same bits for a video alone as in a group, so their threads are not divided either.
    count = inference_thread_count(device, len(videos) >= MANY_VIDEOS and not settings.fixed_batches)

    def collect(leave: int) -> Iterator[tuple[int, Outcome] | None]:
        while running and (len(running) > leave or running[0].done()):
            running.popleft().result()
            yield from _finished(pending)
            yield None

    def run(pool: Executor, unfilled: bool) -> Iterator[tuple[int, Outcome] | None]:
        for queue in shared.values():
            while queue.length >= (1 if unfilled else queue.size):
                running.append(pool.submit(copy_context().run, queue.run, queue.take_batch()))
                yield from collect(leave=count + 1)
        yield from collect(leave=0 if unfilled else count + 1)
        yield from _finished(pending)
        yield None

    requests = [decode_request(video, networks) for video in videos]
    decoders = settings.workers or decoder_count(networks_on_cpu=device.type == "cpu")
    keep: Keep = SharedUploader(device) if device.type == "cuda" else np.copy
    with (
        inference_threads(count) as pool,
        closing(decode_all(requests, decoders, settings.stall_seconds, keep)) as messages,
    ):
        for item in messages:
            match item:
                case (position, Start() as start):
                    pending.setdefault(position, deque()).append(_Clip(start, videos[position].identities, queues))
                case (position, Done() | Failed() as last):
                    whole = [clip for clip in pending.get(position, ()) if isinstance(clip, _Clip) and clip.ended_at]
                    pending[position] = deque([*whole, last])
                case (position, Frames() | Patches() | End() as piece):
                    unended = [clip for clip in pending[position] if isinstance(clip, _Clip) and not clip.ended_at]
                    for clip in unended[:1] if isinstance(piece, End) else unended:
                        clip.add(piece, pool)
            yield from run(pool, unfilled=_overdue(pending))
        yield from run(pool, unfilled=True)


def is_for(piece: Frames | Patches, extractor: ExtractorSpec) -> bool:
    if isinstance(piece, Patches):
        return extractor.kind == "sound"
    return extractor.kind != "sound" and extractor.short_side == piece.short_side


def _finished(pending: dict[int, deque[_Clip | Done | Failed]]) -> Iterator[tuple[int, Outcome]]:
    for position, line in list(pending.items()):
        while line and (not isinstance(line[0], _Clip) or line[0].complete):
            first = line.popleft()
            yield position, first.outcome() if isinstance(first, _Clip) else first
        if not line:
            del pending[position]


def _overdue(pending: dict[int, deque[_Clip | Done | Failed]]) -> bool:
    ends = [line[0].ended_at for line in pending.values() if isinstance(line[0], _Clip) and line[0].ended_at]
    return bool(ends) and time.monotonic() - min(ends) > PATIENCE_SECONDS


def decode_request(video: VideoToExtract, networks: Mapping[Identity, Network]) -> DecodeRequest:
    streams = [(networks[identity].spec, identity.steps) for identity in video.identities]
    samplings = tuple(sampling(extractor, steps) for extractor, steps in streams if extractor.kind != "sound")
    grids = tuple(steps for extractor, steps in streams if extractor.kind == "sound")
    listening = Listening(SAMPLE_RATE_HZ, PATCH_SAMPLES, grids)
    return DecodeRequest(video.path.absolute(), samplings, listening, video.cutting, video.hashed)


def windows_of(start: Start, extractor: ExtractorSpec, steps: int) -> list[Window]:
    if extractor.kind == "sound":
        return [(number,) for number in start.patch_numbers.get(steps, [])]
    return start.frame_numbers[sampling(extractor, steps)]


@once
def _sound_width(network: Network) -> int:
    return network.run(torch.zeros(1, PATCH_SAMPLES)).shape[1]
