"""Videos in, features out: joins the decoding processes to the networks, for the store and for `caption` alike."""

import time
from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from contextlib import closing
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache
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
from reelcap.pipeline.features.samplings import sampling, sound_grid, step_features
from reelcap.pipeline.features.window_batches import ClipWindows, Piece, Window, WindowQueue, prepare_piece
from reelcap.pipeline.settings.extract import ExtractSettings

PATIENCE_SECONDS = 15.0
"""How long a decoded clip may wait for other videos to fill its last batches."""
MANY_VIDEOS = 4
"""Fewer may have too few batches to run side by side."""


class VideoToExtract(NamedTuple):
    """A video, and the streams that are wanted of it."""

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
        by_queue: dict[WindowQueue, list[Window]] = defaultdict(list)
        for identity, windows in self._windows.items():
            by_queue[queues[identity]] += windows
        self._inputs = {queue: ClipWindows(queue, windows) for queue, windows in by_queue.items()}
        self._inputs_of = {identity: self._inputs[queues[identity]] for identity in identities}

    def add(self, message: Frames | Patches, threads: Executor) -> None:
        """Start preparing a piece of the video for the networks that need some of it."""
        needed_rows = {}
        for queue, inputs in self._inputs.items():
            if is_for(message, queue.network.spec) and (rows := inputs.needed_rows(message.numbers)):
                needed_rows[inputs] = rows
        if not needed_rows:
            return
        piece = message.samples if isinstance(message, Patches) else message.pixels
        by_network = {inputs.queue.network: rows for inputs, rows in needed_rows.items()}
        prepared = threads.submit(prepare_piece, piece, by_network)
        for inputs, rows in needed_rows.items():
            inputs.add(Piece([message.numbers[row] for row in rows], prepared))

    def end(self, message: End) -> None:
        """Note that the decoder has sent all of this clip."""
        self._end = message
        self.ended_at = time.monotonic()

    @property
    def complete(self) -> bool:
        """Whether it is all decoded, and all its windows have been through their networks."""
        return self.ended_at is not None and all(inputs.complete for inputs in self._inputs.values())

    def extracted(self) -> Extracted:
        return Extracted(
            start_seconds=self.start.start_seconds,
            end_seconds=self.start.end_seconds,
            features={identity: self._features(identity) for identity in self._windows},
            precisions={identity: inputs.queue.network.precision for identity, inputs in self._inputs_of.items()},
            has_sound=self.start.has_sound,
            filmstrip=self._end.filmstrip,
            damaged_frames=self._end.damaged_frames,
            video_seconds=self.start.video_seconds,
        )

    def _features(self, identity: Identity) -> np.ndarray:
        """One stream's features, (steps, width). A sound stream of a silent video gets zeros."""
        inputs = self._inputs_of[identity]
        windows = self._windows[identity]
        network = inputs.queue.network
        if not windows:
            return np.zeros((identity.steps, _sound_width(network)), np.float32)
        duration = self.start.end_seconds - self.start.start_seconds
        return step_features(network.spec, identity.steps, duration, [inputs.outputs[window] for window in windows])


class _Pending:
    """The clips that are being decoded or computed, each video's in order, and then how that video ended."""

    def __init__(self) -> None:
        self._videos: dict[int, deque[_Clip | Done | Failed]] = {}

    def start_clip(self, position: int, clip: _Clip) -> None:
        self._videos.setdefault(position, deque()).append(clip)

    def open_clips(self, position: int) -> list[_Clip]:
        """The clips of a video that the decoder has begun and not ended. Clips that overlap are open together."""
        return [clip for clip in self._videos[position] if isinstance(clip, _Clip) and not clip.ended_at]

    def end_video(self, position: int, ending: Done | Failed) -> None:
        """Note how a video ended, and drop any clip that a failure has cut short."""
        whole = [clip for clip in self._videos.get(position, ()) if isinstance(clip, _Clip) and clip.ended_at]
        self._videos[position] = deque([*whole, ending])

    def take_finished(self) -> Iterator[tuple[int, Outcome]]:
        """Remove and yield each outcome that is ready and has nothing unfinished before it in its video."""
        for position, line in list(self._videos.items()):
            while line and (not isinstance(line[0], _Clip) or line[0].complete):
                first = line.popleft()
                yield position, first.extracted() if isinstance(first, _Clip) else first
            if not line:
                del self._videos[position]

    def is_overdue(self) -> bool:
        """Whether a decoded clip has waited too long for its last batches to fill."""
        firsts = [line[0] for line in self._videos.values()]
        ends = [first.ended_at for first in firsts if isinstance(first, _Clip) and first.ended_at]
        return bool(ends) and time.monotonic() - min(ends) > PATIENCE_SECONDS


class _BatchRunner:
    """Hands the networks' batches to the inference threads, with one more in flight than there are threads."""

    def __init__(self, queues: Sequence[WindowQueue], pending: _Pending, threads: Executor, thread_count: int) -> None:
        self._queues = queues
        self._pending = pending
        self._threads = threads
        self._most_running = thread_count + 1
        self._running: deque[Future] = deque()

    def run(self, flush: bool) -> Iterator[tuple[int, Outcome] | None]:
        """Start every full batch, and yield what finishes. With `flush`, start the rest too, and wait for all."""
        for queue in self._queues:
            while queue.length >= (1 if flush else queue.size):
                self._running.append(self._threads.submit(copy_context().run, queue.run, queue.take_batch()))
                yield from self._collect(leave=self._most_running)
        yield from self._collect(leave=0 if flush else self._most_running)
        yield from self._pending.take_finished()
        yield None

    def _collect(self, leave: int) -> Iterator[tuple[int, Outcome] | None]:
        """Wait until at most `leave` batches are running, and yield the outcomes that the others complete."""
        while self._running and (len(self._running) > leave or self._running[0].done()):
            self._running.popleft().result()
            yield from self._pending.take_finished()
            yield None


def extract_videos(
    videos: Sequence[VideoToExtract],
    networks: Mapping[Identity, Network],
    settings: ExtractSettings,
) -> Generator[tuple[int, Outcome] | None, None, None]:
    """Decode the videos and run their networks. Yields a video's position with an outcome.

    A video's clips come in order, then its `Done` or `Failed`. Videos may finish in any order. None comes between
    batches and while waiting, so that the caller can keep its own deadlines.
    """
    if not videos:
        return
    queue_of = {network: WindowQueue(network) for network in networks.values()}  # grids of any size share one
    queues = {identity: queue_of[network] for identity, network in networks.items()}
    device = next(iter(queue_of)).device
    # Fixed batches promise the same bits for a video alone as in a group, so their threads are not divided either.
    thread_count = inference_thread_count(device, len(videos) >= MANY_VIDEOS and not settings.fixed_batches)
    requests = [decode_request(video, networks) for video in videos]
    decoders = settings.workers or decoder_count(networks_on_cpu=device.type == "cpu")
    keep: Keep = SharedUploader(device) if device.type == "cuda" else np.copy
    pending = _Pending()
    with (
        inference_threads(thread_count) as threads,
        closing(decode_all(requests, decoders, settings.stall_seconds, keep)) as messages,
    ):
        batches = _BatchRunner(list(queue_of.values()), pending, threads, thread_count)
        for item in messages:
            match item:
                case (position, Start() as start):
                    pending.start_clip(position, _Clip(start, videos[position].identities, queues))
                case (position, Frames() | Patches() as piece):
                    for clip in pending.open_clips(position):
                        clip.add(piece, threads)
                case (position, End() as end):
                    pending.open_clips(position)[0].end(end)
                case (position, Done() | Failed() as ending):
                    pending.end_video(position, ending)
            yield from batches.run(flush=pending.is_overdue())
        yield from batches.run(flush=True)


def is_for(piece: Frames | Patches, extractor: ExtractorSpec) -> bool:
    """Whether a decoded piece is what this extractor reads: sound, or frames of its size."""
    if isinstance(piece, Patches):
        return extractor.kind == "sound"
    return extractor.kind != "sound" and extractor.short_side == piece.short_side


def decode_request(video: VideoToExtract, networks: Mapping[Identity, Network]) -> DecodeRequest:
    """What to ask a decoder for, so that one reading of the video serves all its streams."""
    streams = [(networks[identity].spec, identity.steps) for identity in video.identities]
    samplings = tuple(sampling(extractor, steps) for extractor, steps in streams if extractor.kind != "sound")
    grids = tuple(sound_grid(extractor, steps) for extractor, steps in streams if extractor.kind == "sound")
    listening = Listening(SAMPLE_RATE_HZ, PATCH_SAMPLES, grids)
    return DecodeRequest(video.path.absolute(), samplings, listening, video.cutting, video.hashed)


def windows_of(start: Start, extractor: ExtractorSpec, steps: int) -> list[Window]:
    """Which frames, or which patch of sound, make each of this extractor's inputs for a clip."""
    if extractor.kind == "sound":
        return [(number,) for number in start.patch_numbers.get(sound_grid(extractor, steps), [])]
    return start.frame_numbers[sampling(extractor, steps)]


@cache
def _sound_width(network: Network) -> int:
    """The width of a sound network's features, found by running it on silence."""
    return network.run(torch.zeros(1, PATCH_SAMPLES)).shape[-1]
