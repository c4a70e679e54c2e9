"""The work on a clip outside the networks, which decides whether a GPU is kept fed: python -m benchmarks.dealing

Real clips are decoded for the `both` preset's streams, dealt into a GPU's batches, and their features are stored. The
networks and their resizing are stand-ins that cost nothing, since on a GPU the host only queues that work.
"""

import argparse
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.extraction import DATA, MSVD, typical_clips
from data.digests import file_digests
from data.store.identity import Identity
from extractors.registry import spec
from pipeline.features import networks, window_batches
from pipeline.features.groups import extract_group
from pipeline.features.plan import Group, Wanted
from pipeline.load_settings import load_recipe

WIDTHS = {"inception_resnet_v2.tf_in1k": 1536, "i3d": 2048, "c3d": 4096, "vggish": 128}


class StandIn:
    precision, device = "fp16", torch.device("cpu")

    def __init__(self, name):
        self.spec, self.batch = spec(name), spec(name).batch * networks.CUDA_BATCH_FACTOR

    def prepare(self, frames):
        return frames

    def run(self, steps):
        return np.ones((len(steps), WIDTHS[self.spec.name]), np.float32)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=Path, nargs="+", default=[MSVD, DATA / "with-sound"])
    models, uploaded = list(load_recipe("both").values()), []
    stand_ins = {name: StandIn(name) for name in WIDTHS}
    identities = tuple(Identity(name, model.steps, "", "", 1) for model in models for name in model.extractors)

    def upload(piece, device):
        """A GPU's would cost one copy, into pinned memory. What the networks then pick from it, they pick there."""
        uploaded.append(piece.copy().nbytes)
        return torch.empty(len(piece))

    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch)
        clips = list(
            dict.fromkeys(c for folder in parser.parse_args().videos for c in typical_clips(folder, 30, cache))
        )
        wanted = tuple(
            Wanted(clip.name, clip, digest, identities) for clip, digest in file_digests(clips, cache).items()
        )
        with (
            patch.object(networks, "load_network", lambda identity, *_: stand_ins[identity.name]),
            patch.object(window_batches, "upload", upload),
        ):
            extract_group(Group(wanted, time.time_ns()), models[0].extract, cache)  # imports, and starts the decoders
            uploaded.clear()
            main_thread, process = time.thread_time(), time.process_time()
            result = extract_group(Group(wanted, time.time_ns()), models[0].extract, cache)
            main_thread, process = time.thread_time() - main_thread, time.process_time() - process
    assert result.extracted == len(clips), result.failed
    print(
        f"A clip, of {len(clips)}: {1000 * main_thread / len(clips):.1f} ms of CPU time in the main thread, "
        f"{1000 * process / len(clips):.1f} ms in all, and {sum(uploaded) / len(clips) / 1e6:.0f} MB uploaded."
    )


if __name__ == "__main__":
    main()
