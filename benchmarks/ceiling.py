"""How fast extraction could feed a GPU, with networks that cost nothing: python -m benchmarks.ceiling [PRESET...]

Clips are decoded for a preset's streams, dealt into a GPU's batches, and their features are stored. The baseline is
the same decoding in as many processes, with the frames thrown away. With --device cuda the frames are uploaded too.
"""

import argparse
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.baselines.decoding import decode_alone
from benchmarks.clips import MSVD, WITH_SOUND, distinct_copy, typical_clips, write_long
from benchmarks.pairs import compare, print_table
from reelcap.data.digests import hashed_files
from reelcap.data.store.identity import Identity
from reelcap.data.video.decoders import close_idle
from reelcap.extractors.registry import spec
from reelcap.pipeline.devices.choice import choose_device
from reelcap.pipeline.devices.resources import decoder_count
from reelcap.pipeline.features import compute, networks
from reelcap.pipeline.features.groups import extract_group
from reelcap.pipeline.features.plan import Group, Wanted
from reelcap.pipeline.settings.loading import load_recipe
from reelcap.pipeline.storage.readings import video_readings

WIDTHS = {
    "inception_resnet_v2.tf_in1k": 1536,
    "inception_v3.tf_in1k": 2048,
    "i3d": 2048,
    "i3d-inception": 1024,
    "c3d": 4096,
    "vggish": 128,
}


class FreeNetwork:
    precision = "fp16"

    def __init__(self, name, device):
        self.spec = spec(name)
        self.device = device
        self.batch = spec(name).batch * networks.CUDA_BATCH_FACTOR
        self.features = np.random.default_rng(0).random((self.batch, WIDTHS[name]), np.float32)

    def prepare(self, frames):
        return frames

    def run(self, steps):
        return self.features[: len(steps[:])].copy()


def without_copies(decode_all, requests, workers, stall_seconds, _):
    """A GPU reads a piece by itself, and picks each network's frames by itself. In its place, frames have no pixels."""
    return decode_all(requests, workers, stall_seconds, lambda shared: torch.empty(len(shared), 0))


def against_decoding(preset, title, clips, options, scratch, notes):
    """`clips` has any long video last, where it does the most harm. The baseline is given it first."""
    models = list(load_recipe(preset).values())
    device = choose_device(options.device)
    identities = tuple(Identity(name, model.steps, "", "", 1) for model in models for name in model.extractors)
    free = {identity.name: FreeNetwork(identity.name, device) for identity in identities}
    by_identity = {identity: free[identity.name] for identity in identities}
    settings = replace(models[0].extract, workers=options.decoders)
    readings, _ = video_readings(hashed_files(clips, scratch), scratch, settings)
    wanted = tuple(Wanted(clip.name, clip, readings[clip], identities) for clip in clips)
    long_first = [clips[-1], *clips[:-1]]
    requests = [compute.decode_request(compute.VideoToExtract(clip, identities), by_identity) for clip in long_first]
    decoding = []
    feeding = []

    def baseline():
        decoding.append(sum(processes.map(decode_alone, requests)))

    def ours():
        before = time.process_time()
        result = extract_group(Group(wanted, time.time_ns()), settings, Path(tempfile.mkdtemp(dir=scratch)))
        assert result.extracted == len(clips), result.failed
        feeding.append(time.process_time() - before)

    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, OMP_NUM_THREADS="1", DECORD_NUM_THREADS="1"))
        processes = stack.enter_context(ProcessPoolExecutor(options.decoders, get_context("spawn")))
        stack.enter_context(patch.object(networks, "load_network", lambda identity, *_: by_identity[identity]))
        if device.type == "cpu" and not options.copy:
            stack.enter_context(patch.object(compute, "decode_all", partial(without_copies, compute.decode_all)))
        comparison = compare(f"`{preset}`, {title}", baseline, ours, options.pairs)
    close_idle()
    decoder, feeder = (1000 * statistics.median(times[1:]) / len(clips) for times in (decoding, feeding))
    notes.append(
        f"{preset}, {title}: a clip takes {decoder:.0f} ms of a decoder's CPU time and {feeder:.1f} ms of the feeding "
        f"process's, which could so keep up with {decoder / feeder:.1f} decoders."
    )
    return comparison


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=["sbat-msvd", "sbat-msrvtt", "both"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--videos", type=Path, help="default: MSVD's for an MSVD preset, else clips with sound")
    parser.add_argument("--decoders", type=int, default=decoder_count(networks_on_cpu=False))
    parser.add_argument("--clips", type=int, help="default: 75 for each decoder")
    parser.add_argument("--long-minutes", type=float, default=2, help="of the 1280x720 video in the first preset's mix")
    parser.add_argument("--copy", action="store_true", help="on a CPU, copy the frames as its own networks need")
    parser.add_argument("--pairs", type=int, default=3)
    options = parser.parse_args()
    notes = []
    count = options.clips or 75 * options.decoders

    def comparisons(scratch):
        for preset in options.presets:
            originals = typical_clips(options.videos or (MSVD if "msvd" in preset else WITH_SOUND), 30, scratch)
            chosen = enumerate(islice(cycle(originals), count))
            clips = [distinct_copy(clip, scratch / f"{preset}-{number}{clip.suffix}") for number, clip in chosen]
            yield against_decoding(preset, f"{count} short clips", clips, options, scratch, notes)
            if preset == options.presets[0]:
                long = write_long(scratch / "long.mp4", options.long_minutes * 60, originals)
                title = f"the same and {options.long_minutes:g} minutes of 720p"
                yield against_decoding(preset, title, [*clips, long], options, scratch, notes)

    print(f"{options.decoders} decoders. The ratio is extraction's share of the rate of decoding alone.\n")
    with tempfile.TemporaryDirectory() as scratch:
        print_table(comparisons(Path(scratch)))
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
