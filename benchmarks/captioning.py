"""Training and search at the papers' sizes: python -m benchmarks.captioning [--device cuda]

Features and weights are seeded, which changes no timing. Needs only torch and NumPy.
"""

import argparse
import copy
import random

import torch

from benchmarks.baselines import captioning as baseline
from benchmarks.pairs import compare, print_table, seconds
from models.configs import Blueprint, InputConfig, Sizes
from models.registry import CAPTIONERS
from models.sbat.config import SbatConfig
from models.search import Rules, beam_search
from models.tdam.config import TdamConfig
from pipeline.devices import choose_device, computes_bf16
from pipeline.features.bank import VideoBatch
from pipeline.settings.records import TrainSettings
from pipeline.training.batches import Batch
from pipeline.training.loop import Trainer
from pipeline.training.losses import CrossEntropy
from tests.support.models import END, SPECIAL_IDS

WORDS = 10_000  # about MSVD's training vocabulary
PER_VIDEO = 8
CAPTION_WORDS = 7  # MSVD's mean
PAPERS = {
    "sbat": (SbatConfig(), Sizes(streams=(1536, 1024), steps=80, words=WORDS)),
    "tdam": (TdamConfig(), Sizes(streams=(2048, 4096), steps=60, words=WORDS)),
}


def paper_model(name, videos, device):
    config, sizes = PAPERS[name]
    torch.manual_seed(0)
    streams = [torch.randn(videos, sizes.steps, width, device=device) for width in sizes.streams]
    return CAPTIONERS[name].build(config, Blueprint(inputs=InputConfig(), sizes=sizes, special=SPECIAL_IDS)).to(
        device
    ), streams


def training(name, batch_size, padded_to, device, pairs):
    model, streams = paper_model(name, batch_size, device)
    chance = random.Random(0)
    lengths = [min(19, round(chance.lognormvariate(1.88, 0.36))) for _ in range(batch_size)]  # MSVD's, near enough
    captions = [chance.choices(range(4, WORDS), k=length) for length in lengths]
    videos = batch_size // PER_VIDEO
    batch = Batch(
        VideoBatch([""] * videos, [stream[:videos] for stream in streams], torch.zeros(videos, device=device).long()),
        [captions[start : start + PER_VIDEO] for start in range(0, batch_size, PER_VIDEO)],
    )
    optimiser = torch.optim.Adam(model.parameters(), 1e-5)
    fp32, bf16 = (Trainer(copy.deepcopy(model), CrossEntropy(20), TrainSettings(precision=p)) for p in ("fp32", "bf16"))

    def theirs():
        baseline.train_step(model, optimiser, streams, captions, padded_to)

    work = f"{name.upper()} training, {batch_size} captions a step, {PER_VIDEO} a video, fp32"
    yield compare(work, theirs, lambda: fp32.update(batch, 1e-5), pairs)
    if computes_bf16(device):
        yield compare(
            "The same, our fp32 against our bf16",
            lambda: fp32.update(batch, 1e-5),
            lambda: bf16.update(batch, 1e-5),
            pairs,
        )


@torch.no_grad()
def search(videos, device, pairs, notes):
    model, streams = paper_model("sbat", videos, device)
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
    parser.add_argument("--batch-factor", type=int, default=1, help="multiplies the papers' batch sizes")
    parser.add_argument("--videos", type=int, help="in the search; default: 16 on a CPU, 128 on a GPU")
    parser.add_argument("--pairs", type=int, default=3)
    options = parser.parse_args()
    device, notes = choose_device(options.device), []

    def comparisons():
        yield from training("sbat", 32 * options.batch_factor, None, device, options.pairs)
        yield from training("tdam", 64 * options.batch_factor, 20, device, options.pairs)
        yield from search(options.videos or (128 if device.type == "cuda" else 16), device, options.pairs, notes)

    print_table(comparisons())
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
