"""A trial of extraction. Decoding and each network are timed apart, since one video may take a CPU a minute."""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from statistics import fmean

import numpy as np
import torch

from reelcap.data.spans import WHOLE
from reelcap.data.store.identity import Identity
from reelcap.data.video.decoders import decode_all
from reelcap.data.video.messages import DecodeRequest, End, Failed, Frames, Patches, Start
from reelcap.extractors.spec import PATCH_SAMPLES
from reelcap.pipeline.devices.resources import decoder_count, usable_cores
from reelcap.pipeline.devices.transfers import upload
from reelcap.pipeline.features.compute import MANY_VIDEOS, VideoToExtract, decode_request, is_for, windows_of
from reelcap.pipeline.features.inference_threads import inference_thread_count, inference_threads
from reelcap.pipeline.features.networks import Network
from reelcap.pipeline.features.plan import Wanted, by_digest
from reelcap.pipeline.features.window_batches import Window
from reelcap.pipeline.runs.costs.timing import TRIAL_SHARE, seconds_each
from reelcap.pipeline.settings.extract import ExtractSettings

DECODING_SECONDS = 1.5
_PREPARED_AT_ONCE = 16


@dataclass(frozen=True)
class ExtractionTrial:
    seconds: float
    """For all the clips."""
    widths: dict[Identity, int]
    filmstrip_bytes: list[int]
    unread: list[str]
    read_any: bool


@dataclass
class _Decoded:
    seconds_a_clip: float = 0.0
    starts: list[Start] = field(default_factory=list)
    pieces: list[Frames | Patches] = field(default_factory=list)
    """The first of each kind."""
    filmstrip_bytes: list[int] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)


def try_extraction(
    wanted: Sequence[Wanted], loaded: Mapping[Identity, tuple[Identity, Network]], settings: ExtractSettings
) -> ExtractionTrial:
    """`loaded` has, for each identity that is wanted, that of the network which is timed for it, and that network."""
    networks = dict(loaded.values())
    device = next(iter(networks.values())).device
    decoders = min(settings.workers or decoder_count(device.type == "cpu"), len(wanted))
    decoded = _decode_some(wanted, networks, decoders, settings)
    lacking = Counter(identity for one in {one.key: one for one in wanted}.values() for identity in one.identities)
    threads = inference_thread_count(device, len(wanted) >= MANY_VIDEOS and not settings.fixed_batches)

    streams = defaultdict[Network, list[Identity]](list)
    for identity, (_, network) in loaded.items():
        streams[network].append(identity)
    computing, widths = 0.0, dict[Identity, int]()
    for network, identities in streams.items():
        windows = [
            {window for identity in identities for window in windows_of(start, network.spec, identity.steps)}
            for start in decoded.starts
        ]
        piece = next((piece for piece in decoded.pieces if is_for(piece, network.spec)), None)
        seconds, width = _run_some(network, windows, piece, max(lacking[one] for one in identities), threads)
        computing += seconds
        widths |= dict.fromkeys(identities, width)

    decoding = decoded.seconds_a_clip * max(lacking.values())
    on_cpu = computing * torch.get_num_threads() * (device.type == "cpu")
    seconds = max(computing, decoding, (on_cpu + decoding * decoders) / usable_cores())
    return ExtractionTrial(seconds, widths, decoded.filmstrip_bytes, decoded.unread, bool(decoded.starts))


def _decode_some(
    wanted: Sequence[Wanted], networks: Mapping[Identity, Network], decoders: int, settings: ExtractSettings
) -> _Decoded:
    """Files drawn by chance, for as long as the trial lasts. The last may be only partly read."""
    files = by_digest(wanted)
    drawn = random.Random(0).sample(files, min(len(files), max(2 * decoders, 4, len(files) // TRIAL_SHARE)))
    requests = [
        decode_request(
            VideoToExtract(its[0].path, list(networks), tuple(sorted({one.span or WHOLE for one in its}))), networks
        )
        for its in drawn
    ]
    starting = [replace(DecodeRequest(request.path), kinds_only=True) for request in requests[:decoders]]
    list(decode_all(starting, decoders, settings.stall_seconds))
    decoded, arrived, kinds, begun = _Decoded(), 0, set(), time.perf_counter()
    with closing(decode_all(requests, decoders, settings.stall_seconds)) as messages:
        for at, message in filter(None, messages):
            if isinstance(message, Start):
                decoded.starts.append(message)
            elif isinstance(message, Failed):
                decoded.unread.append(requests[at].path.name)
            elif isinstance(message, End):
                decoded.filmstrip_bytes.append(len(message.filmstrip))
            elif isinstance(message, Frames | Patches):
                arrived += len(message.numbers)
                if (kind := getattr(message, "short_side", 0)) not in kinds:
                    kinds.add(kind)
                    decoded.pieces.append(message)
                if time.perf_counter() - begun > DECODING_SECONDS:
                    break
        elapsed = time.perf_counter() - begun
    if arrived:
        decoded.seconds_a_clip = elapsed / arrived * fmean(map(_frames_and_patches, decoded.starts))
    return decoded


def _frames_and_patches(start: Start) -> int:
    frames = {(its.short_side, n) for its, windows in start.frame_numbers.items() for one in windows for n in one}
    return len(frames) + len(set().union(*start.patch_numbers.values()))


def _run_some(
    network: Network, windows: Sequence[set[Window]], piece: Frames | Patches | None, clips: int, threads: int
) -> tuple[float, int]:
    """The network's seconds for so many clips, and its width. `windows` are those of a few of them."""
    spec, length = network.spec, max((len(one) for clip in windows for one in clip), default=network.spec.frames)
    frames = clips * fmean([len(set().union(*clip)) for clip in windows] or [0])
    count = clips * fmean([sum(map(len, clip)) / length for clip in windows] or [0])
    size = 1 if spec.shared_stride else max(1, min(network.batch, round(count)))
    pixels = piece.pixels[:_PREPARED_AT_ONCE] if isinstance(piece, Frames) else np.zeros((1, 64, 64, 3), np.uint8)

    def on_one_thread() -> tuple[float, int]:
        if spec.kind == "sound":
            preparing, batch = 0.0, upload(torch.full((size, PATCH_SAMPLES), 0.1), network.device)
        else:
            preparing = seconds_each(lambda: network.prepare(pixels), min(frames / len(pixels), 60)) / len(pixels)
            batch = network.prepare(pixels)[torch.arange(size * length).reshape(size, length) % len(pixels)]
        outputs: list[np.ndarray] = []
        running = seconds_each(lambda: outputs.append(network.run(batch)), count / size) / size
        return preparing * frames + running * count, outputs[0].shape[-1]

    with inference_threads(threads) as pool:
        tries = [future.result() for future in [pool.submit(on_one_thread) for _ in range(threads)]]
    return fmean(seconds for seconds, _ in tries) / threads, tries[0][1]
