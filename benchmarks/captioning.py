"""Training and search at the papers' sizes: python -m benchmarks.captioning [--device cuda]

Features and weights are seeded, which changes no timing. Needs only torch, NumPy, h5py and psutil.
"""

import argparse
import math
import random
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.baselines import captioning as baseline
from benchmarks.baselines.loading import Loader
from benchmarks.generated_store import BATCH_SIZES, SHAPES, generate
from benchmarks.pairs import compare, print_table, seconds
from reelcap.data.processes import keeping_all_freed_memory
from reelcap.models.configs import Blueprint, InputConfig, Sizes
from reelcap.models.registry import CAPTIONERS
from reelcap.models.rules import Rules
from reelcap.models.sbat.config import SbatConfig
from reelcap.models.search import beam_search
from reelcap.models.tdam.config import TdamConfig
from reelcap.pipeline.devices.choice import choose_device, computes_bf16, precision_name
from reelcap.pipeline.settings.records import TrainSettings
from reelcap.pipeline.training.batches import load_batches
from reelcap.pipeline.training.feeding.bank import FeatureBank
from reelcap.pipeline.training.loop import Trainer
from reelcap.pipeline.training.losses import CrossEntropy
from tests.support.models import END, SPECIAL_IDS

WORDS = 10_000  # about MSVD's training vocabulary
PER_VIDEO = 8
CAPTION_WORDS = 7  # MSVD's mean
STORED_VIDEOS = 256
CONFIGS = {"sbat": SbatConfig(), "tdam": TdamConfig()}
PADDED_TO = {"sbat": None, "tdam": 20}
"""TDAM's paper pads every caption to 20 words."""


def paper_model(name, device):
    steps, widths = SHAPES[name]
    torch.manual_seed(0)
    blueprint = Blueprint(
        inputs=InputConfig(), sizes=Sizes(streams=widths, steps=steps, words=WORDS), special=SPECIAL_IDS
    )
    return CAPTIONERS[name].build(CONFIGS[name], blueprint).to(device)


def draws(count, captions, per_video):
    chance = random.Random(0)

    def caption():
        return chance.choices(range(4, WORDS), k=min(19, round(chance.lognormvariate(1.88, 0.36))))  # MSVD's lengths

    rows = (chance.choices(range(STORED_VIDEOS), k=captions // per_video) for _ in range(count))
    return [[(row, [caption() for _ in range(per_video)]) for row in some] for some in rows]


def product_rate(device, dtype):
    """Operations a second in a large matrix product, at the best of five tries."""
    side, repeats = (8192, 10) if device.type == "cuda" else (2048, 1)
    matrix = torch.randn(side, side, device=device, dtype=dtype)
    times = [seconds(lambda: [matrix @ matrix for _ in range(repeats)][-1][0, 0].item()) for _ in range(5)]
    return repeats * 2 * side**3 / min(times)


def operations(name, features, some):
    """In the matrix products of our updates, counted on the CPU, with the LSTM spelt out so that it counts too."""
    model = paper_model(name, "cpu")
    bank = FeatureBank(features, dict.fromkeys(features[0], 0), torch.device("cpu"))
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None), FlopCounterMode(display=False) as counter:
        for batch in load_batches(bank, some):
            CrossEntropy(20)(model, batch).value.backward()
    return counter.get_total_flops()


def training(name, device, options, notes):
    size = round(BATCH_SIZES[name] * options.batch_factor)
    updates = 20 if device.type == "cuda" else 2
    pairs = draws(updates, size, 1)
    by_video = draws(updates, size, PER_VIDEO)
    with tempfile.TemporaryDirectory() as cache:
        stores, features = generate(name, STORED_VIDEOS, Path(cache))
        loader = Loader(stores, device, hold_open=True)
        model = paper_model(name, device)
        optimiser = torch.optim.Adam(model.parameters(), 1e-5)
        bank = FeatureBank(features, dict.fromkeys(features[0], 0), device, math.inf)

        def theirs():
            for draw in pairs:
                streams = loader.batch([row for row, _ in draw])
                baseline.train_step(model, optimiser, streams, [caption for _, (caption,) in draw], PADDED_TO[name])

        def ours(precision, some, cuda_graphs=True):
            trainer = Trainer(
                paper_model(name, device), CrossEntropy(20), TrainSettings(precision=precision), cuda_graphs
            )

            def train():
                for batch in load_batches(bank, some):
                    trainer.update(batch, 1e-5)
                trainer.read_losses()
                assert trainer.replays_graphs == (cuda_graphs and device.type == "cuda"), "the graphs were given up"

            return train

        work = f"{name.upper()}, {updates} updates of {size} independent pairs, with loading"
        rows = {torch.float32: compare(f"{work}, fp32", theirs, ours("fp32", pairs), options.pairs)}
        if computes_bf16(device):
            rows[torch.bfloat16] = compare("The same, with ours in bf16", theirs, ours("bf16", pairs), options.pairs)
        yield from rows.values()
        if device.type == "cuda":
            eager = ours("auto", pairs, cuda_graphs=False)
            yield compare("Ours without CUDA graphs against ours with them", eager, ours("auto", pairs), options.pairs)
        trade = f"Other work: our pairs against our {PER_VIDEO} captions a video, fp32"
        yield compare(trade, ours("fp32", pairs), ours("fp32", by_video), options.pairs)
        counted = operations(name, features, pairs[:1]) * updates
    for dtype, row in rows.items():
        rate = product_rate(device, dtype)
        reached = counted / statistics.median(row.our_seconds)
        notes.append(
            f"{name.upper()} in {precision_name(dtype)} reaches {reached / rate:.0%} of the {rate / 1e9:,.0f} GFLOP/s "
            "of a large matrix product."
        )


@torch.no_grad()
def search(videos, device, pairs, notes):
    model = paper_model("sbat", device)
    steps, widths = SHAPES["sbat"]
    streams = [torch.randn(videos, steps, width, device=device) for width in widths]
    model.eval().output.bias[END] = -20  # so that every caption has the usual length
    found = {}

    def theirs():
        one_by_one = ([stream[video : video + 1] for stream in streams] for video in range(videos))
        found["theirs"] = [baseline.beam_search(model, one, 5, CAPTION_WORDS) for one in one_by_one]

    def ours():
        beams = beam_search(model, model.encode(streams), Rules(CAPTION_WORDS), 5)
        found["ours"] = [hypotheses[0].words for hypotheses in beams]

    comparison = compare(
        f"SBAT beam 5, {videos} videos, {CAPTION_WORDS} words", theirs, ours, pairs, device.type == "cuda"
    )
    assert found["ours"] == found["theirs"], "the two searches gave different captions"
    encoding = seconds(lambda: model.encode(streams)[0].sum().item())
    notes.append(f"Encoding those videos, which both searches must do, takes {encoding:.3g} s.")
    yield comparison


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch-factor", type=float, default=1, help="multiplies the papers' batch sizes")
    parser.add_argument("--width", type=int, default=512, help="of the models; the default is the papers'")
    parser.add_argument("--videos", type=int, help="in the search; default: 16 on a CPU, 128 on a GPU")
    parser.add_argument("--pairs", type=int, default=3)
    options = parser.parse_args()
    CONFIGS.update({name: replace(config, width=options.width) for name, config in CONFIGS.items()})
    device = choose_device(options.device)
    notes = []

    def comparisons():
        for name in CONFIGS:
            yield from training(name, device, options, notes)
        yield from search(options.videos or (128 if device.type == "cuda" else 16), device, options.pairs, notes)

    with keeping_all_freed_memory():  # as training does; the baseline gains from it too
        print_table(comparisons())
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
