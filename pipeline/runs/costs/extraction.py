"""A trial of extraction. Decoding and each network are timed apart, since one video may take a CPU a minute."""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import torch

from reelcap.data.spans import WHOLE
from reelcap.data.store.identity import Identity
from reelcap.data.video.decoders import decode_all
from reelcap.data.video.grid import Stretches
from reelcap.data.video.messages import DecodeRequest, End, Failed, Frames, Patches, Start
from reelcap.extractors.spec import PATCH_SAMPLES, SAMPLE_RATE_HZ, ExtractorSpec
from reelcap.pipeline.devices.resources import decoder_count, usable_cores
from reelcap.pipeline.devices.transfers import upload
from reelcap.pipeline.features.compute import MANY_VIDEOS, VideoToExtract, decode_request, is_for, windows_of
from reelcap.pipeline.features.inference_threads import inference_thread_count, inference_threads
from reelcap.pipeline.features.networks import Network
from reelcap.pipeline.features.plan import Plan, Wanted, by_digest
from reelcap.pipeline.features.remote_groups import readable
from reelcap.pipeline.runs.costs.networks import BLANK_FRAMES, load_extractors
from reelcap.pipeline.runs.costs.timing import TRIAL_SHARE, seconds_each
from reelcap.pipeline.settings.extract import ExtractSettings

DECODING_SECONDS = 1.5
_MOST_PREPARATIONS = 60
"""Resizing is quick, so its trial is sized as if a run did it no more often than this."""
_PREPARED_AT_ONCE = 16


@dataclass(frozen=True)
class ExtractionTrial:
    seconds: float
    """The time that all the clips will take."""
    filmstrip_bytes: list[int]
    """The size of the filmstrip of each video that was read to its end."""
    unread: list[str]
    """The names of the files that failed."""
    read_any: bool


@dataclass
class _Decoded:
    """What decoding a few of the videos showed."""

    seconds_a_clip: float = 0.0
    starts: list[Start] = field(default_factory=list)
    pieces: dict[int, Frames | Patches] = field(default_factory=dict)
    """The first frames of each size, by their short side, and under 0 the first sound."""
    filmstrip_bytes: list[int] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)


def try_extraction(plan: Plan, settings: ExtractSettings, cache: Path, stood_in: bool) -> ExtractionTrial:
    """Time the extraction of what the plan lacks. With `stood_in`, the settings may name stand-in weights."""
    wanted = plan.wanted
    extractors = load_extractors(plan, settings, cache, stood_in)
    networks = {extractor.identity: extractor.network for extractor in extractors.values()}
    device = next(iter(networks.values())).device
    decoders = min(settings.workers or decoder_count(device.type == "cpu"), len(wanted))
    with readable(wanted, settings, cache) as sample:
        decoded = _time_decoding(sample, networks, decoders, settings)

    distinct_clips = {clip.key: clip for clip in wanted}.values()
    clips_lacking = Counter(identity for clip in distinct_clips for identity in clip.identities)
    threads = inference_thread_count(device, len(wanted) >= MANY_VIDEOS and not settings.fixed_batches)
    streams: dict[Network, list[Identity]] = defaultdict(list)  # those that differ only in their steps share a network
    for identity, extractor in extractors.items():
        streams[extractor.network].append(identity)
    computing = 0.0
    for network, identities in streams.items():
        clips = max(clips_lacking[identity] for identity in identities)
        computing += _time_network(network, identities, decoded, clips, threads)

    # Decoders and networks work side by side, so the slower sets the pace, unless the cores are too few for both.
    decoding = decoded.seconds_a_clip * max(clips_lacking.values())
    core_seconds = decoding * decoders
    if device.type == "cpu":
        core_seconds += computing * torch.get_num_threads()
    seconds = max(computing, decoding, core_seconds / usable_cores())
    return ExtractionTrial(seconds, decoded.filmstrip_bytes, decoded.unread, bool(decoded.starts))


def _time_decoding(
    wanted: Sequence[Wanted], networks: Mapping[Identity, Network], decoders: int, settings: ExtractSettings
) -> _Decoded:
    """Decode files that are drawn by chance, for `DECODING_SECONDS`. The last may be only partly read."""
    requests = _drawn_requests(wanted, networks, decoders)
    warming_up = [DecodeRequest(request.path, kinds_only=True) for request in requests[:decoders]]
    list(decode_all(warming_up, decoders, settings.stall_seconds))
    decoded = _Decoded()
    arrived = 0
    begun = time.perf_counter()
    with closing(decode_all(requests, decoders, settings.stall_seconds)) as messages:
        for position, message in filter(None, messages):
            if isinstance(message, Start):
                decoded.starts.append(message)
            elif isinstance(message, Failed):
                decoded.unread.append(requests[position].path.name)
            elif isinstance(message, End):
                decoded.filmstrip_bytes.append(len(message.filmstrip))
            elif isinstance(message, Frames | Patches):
                arrived += len(message.numbers)
                decoded.pieces.setdefault(message.short_side if isinstance(message, Frames) else 0, message)
                if time.perf_counter() - begun > DECODING_SECONDS:
                    break
        elapsed = time.perf_counter() - begun
    if arrived:
        decoded.seconds_a_clip = elapsed / arrived * fmean(map(_frames_and_patches, decoded.starts))
    return decoded


def _drawn_requests(
    wanted: Sequence[Wanted], networks: Mapping[Identity, Network], decoders: int
) -> list[DecodeRequest]:
    """Requests to decode a sample of the files, each for all its wanted clips and all the networks."""
    files = by_digest(wanted)
    count = max(2 * decoders, 4, len(files) // TRIAL_SHARE)
    requests = []
    for clips in random.Random(0).sample(files, min(count, len(files))):
        spans = tuple(sorted({clip.span or WHOLE for clip in clips}))
        requests.append(decode_request(VideoToExtract(clips[0].path, list(networks), spans), networks))
    return requests


def _frames_and_patches(start: Start) -> int:
    """How many different frames and patches of sound a decoder sends for the clip that `start` announces."""
    frames = set()
    for sampling, windows in start.frame_numbers.items():
        frames |= {(sampling.short_side, number) for window in windows for number in window}
    return len(frames) + len(set().union(*start.patch_numbers.values()))


def _time_network(
    network: Network, identities: Sequence[Identity], decoded: _Decoded, clips: int, threads: int
) -> float:
    """Estimate the seconds in which a network makes these streams for so many clips like the decoded ones.

    Resizing a few frames and running one batch are timed, and scaled to all the frames and windows. Shared windows
    differ in length, so a shorter one counts as a fraction of the longest.
    """
    spec = network.spec
    windows_by_clip = [
        {window for identity in identities for window in windows_of(start, spec, identity.steps)}
        for start in decoded.starts
    ]
    longest_window = max((len(window) for windows in windows_by_clip for window in windows), default=spec.frames)
    all_frames = clips * fmean([len(set().union(*windows)) for windows in windows_by_clip] or [0])
    all_windows = clips * fmean([sum(map(len, windows)) / longest_window for windows in windows_by_clip] or [0])
    batch_size = 1 if spec.takes_passes else max(1, min(network.batch, round(all_windows)))
    piece = next((piece for piece in decoded.pieces.values() if is_for(piece, spec)), None)
    pixels = piece.pixels[:_PREPARED_AT_ONCE] if isinstance(piece, Frames) else BLANK_FRAMES

    def on_one_thread() -> float:
        if spec.kind == "sound":
            seconds_a_frame = 0.0
            samples = _samples_heard(spec, identities, decoded.starts)
            batch = upload(torch.full((batch_size, samples), 0.1), network.device)
        else:
            preparations = min(all_frames / len(pixels), _MOST_PREPARATIONS)
            seconds_a_frame = seconds_each(lambda: network.prepare(pixels), preparations) / len(pixels)
            frame_numbers = torch.arange(batch_size * longest_window).reshape(batch_size, longest_window) % len(pixels)
            batch = network.prepare(pixels)[frame_numbers]
        seconds_a_window = seconds_each(lambda: network.run(batch), all_windows / batch_size) / batch_size
        return seconds_a_frame * all_frames + seconds_a_window * all_windows

    with inference_threads(threads) as pool:
        futures = [pool.submit(on_one_thread) for _ in range(threads)]
        return fmean(future.result() for future in futures) / threads


def _samples_heard(spec: ExtractorSpec, identities: Sequence[Identity], starts: Sequence[Start]) -> int:
    """The mean length of a sound network's inputs for these streams of these clips."""
    if not (spec.stretch_seconds and starts):
        return PATCH_SAMPLES
    seconds = []
    for identity in identities:
        grid = Stretches(identity.steps, spec.stretch_seconds)
        seconds += [
            stretch.seconds for start in starts for stretch in grid.cut(start.end_seconds - start.start_seconds)
        ]
    return round(fmean(seconds) * SAMPLE_RATE_HZ)
