"""How long training waits for features: python -m benchmarks.feeding [--device cuda]

It writes features of MSR-VTT's size to the temporary folder, 10 GB at the most, and needs twice that in free memory.
"""

import argparse
import math
import os
import random
import tempfile
import time
from functools import partial
from pathlib import Path

import torch

from benchmarks.baselines.loading import Loader
from benchmarks.generated_store import BATCH_SIZES, generate, opened
from benchmarks.pairs import compare, print_table
from reelcap.pipeline.devices.choice import choose_device
from reelcap.pipeline.training.feeding.bank import FeatureBank

UPDATE_SECONDS = 0.03


def waiting_share(batches):
    """Beside a stand-in for an update, which only waits, as the host does for a GPU."""
    start = time.perf_counter()
    updating = 0.0
    for streams in batches:
        streams[0][0, 0, 0].item()  # so that a copy to a GPU has arrived
        before = time.perf_counter()
        time.sleep(UPDATE_SECONDS)
        updating += time.perf_counter() - before
    return 1 - updating / (time.perf_counter() - start)


def forget(stores):
    """Drop the shards from the kernel's cache, so that they are read from the disk."""
    for path in (path for store in stores for path in store.shards):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(model, options, cache, notes):
    device = choose_device(options.device)
    size = BATCH_SIZES[model]
    stores, features = generate(model, options.videos, cache)
    rows = random.Random(0).sample(range(options.videos), options.videos)
    epoch = [rows[start : start + size] for start in range(0, len(rows), size)]
    bank = partial(FeatureBank, features, dict.fromkeys(features[0], 0), device)
    loader = Loader(stores, device, hold_open=False)
    stored = bank(0)
    torch.testing.assert_close(next(stored.serve(epoch)).streams, loader.batch(epoch[0]), rtol=0, atol=0)

    def theirs():
        return map(loader.batch, epoch)

    def ours(bank=stored):
        return (videos.streams for videos in bank.serve(epoch))

    def drain(batches, cold=False):
        if cold:
            forget(stores)
        for streams in batches():
            streams[0][0, 0, 0].item()

    work = f"{model.upper()}, {len(epoch)} batches of {size} from a store of {stored.size_bytes / 1e9:.1f} GB"
    yield compare(f"{work}, in the kernel's cache", partial(drain, theirs), partial(drain, ours), options.pairs)

    def first_reading():
        return ours(FeatureBank(opened(stores, cache), dict.fromkeys(features[0], 0), device))

    yield compare(
        "The same, each video's first reading", partial(drain, theirs), partial(drain, first_reading), options.pairs
    )
    shares = {"the baseline": waiting_share(theirs()), "the store": waiting_share(ours())}
    held = bank(math.inf)
    drain(partial(ours, held))  # every figure is of an epoch after the first
    shares[f"the {held.place}'s memory"] = waiting_share(ours(held))
    del held
    yield compare(
        "The same, read again with the kernel's cache emptied",
        partial(drain, theirs, True),
        partial(drain, ours, True),
        options.pairs,
        False,
    )
    listed = ", ".join(f"{share:.1%} from {place}" for place, share in shares.items())
    notes.append(f"{model.upper()} waits for data, beside updates of {UPDATE_SECONDS * 1000:g} ms: {listed}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--videos", type=int, default=6513)
    parser.add_argument("--pairs", type=int, default=3)
    options = parser.parse_args()
    notes = []

    def comparisons():
        for model in BATCH_SIZES:
            with tempfile.TemporaryDirectory() as cache:
                yield from measure(model, options, Path(cache), notes)

    print_table(comparisons())
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
