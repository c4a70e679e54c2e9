"""What one training update asks of a GPU, counted without one: python -m benchmarks.operators [--json]

`Trainer.update` runs at each preset's size and default settings on fake CUDA tensors, which have shapes and no
values. An operator counts unless it is a view or an allocation; most launch one kernel. Its bytes are those of the
tensors that it reads and writes. `pretrained` needs the `encoders` extra, and no download.
"""

import argparse
import json
import random
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from reelcap.models.configs import Blueprint, Sizes
from reelcap.models.registry import CAPTIONERS
from reelcap.pipeline.settings.loading import load_settings
from reelcap.pipeline.training import graphs
from reelcap.pipeline.training.batches import Batch
from reelcap.pipeline.training.feeding.bank import VideoBatch
from reelcap.pipeline.training.loop import Trainer
from reelcap.pipeline.training.losses import CrossEntropy
from tests.support.fake_cuda import CUDA, fake_cuda
from tests.support.models import SPECIAL_IDS

MSVD_LENGTHS = 1.88, 0.36
MSRVTT_LENGTHS = 2.14, 0.41
"""The mean and deviation of the logarithm of a caption's length."""
PRESETS = {
    "sbat-msvd": (Sizes(streams=(1536, 1024), steps=80, words=10_000), MSVD_LENGTHS),
    "sbat-msrvtt": (Sizes(streams=(1536, 1024), steps=80, words=24_000, categories=20), MSRVTT_LENGTHS),
    "tdam-msvd": (Sizes(streams=(2048, 4096), steps=60, words=10_000), MSVD_LENGTHS),
    "tdam-msrvtt": (Sizes(streams=(2048, 4096, 128), steps=60, words=24_000), MSRVTT_LENGTHS),
    "pretrained": (Sizes(streams=(64 * 576,), steps=1, words=49_280), (2.25, 0.41)),
}
NO_KERNEL = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view", "unsafe_split"}
READS_WHAT_IT_WRITES = {"index_select", "embedding", "gather", "nll_loss_forward", "new_zeros", "new_full"}


class Count(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operators = Counter()
        self.bytes = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **(options or {}))
        name = operation.overloadpacket.__name__
        given = on_gpu((arguments, options))
        made = on_gpu(result)
        is_view = operation.is_view or torch.Tag.inplace_view in operation.tags
        if is_view or name in NO_KERNEL or operation.namespace == "prim" or not any(map(size, made or given)):
            return result
        self.operators[name] += 1
        if name in READS_WHAT_IT_WRITES:
            self.bytes += 2 * sum(map(size, made))
        elif name == "_fused_adamw_":  # for each weight, it reads four tensors and writes three of them
            self.bytes += sum(map(size, given)) * 7 // 4
        else:
            self.bytes += sum(map(size, given + made))
        return result


def on_gpu(values):
    return [value for value in tree_leaves(values) if isinstance(value, FakeTensor)]


def size(tensor):
    """In bytes, of which an axis that is only broadcast has none."""
    lengths = [length for length, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride]
    return torch.Size(lengths).numel() * tensor.element_size()


@contextmanager
def smolvlm_without_files(words):
    """The sizes of SmolVLM2-256M's language model, and a prompt of 23 tokens."""
    from transformers import LlamaConfig, LlamaModel

    from reelcap.models.smolvlm import network

    heads = {"num_attention_heads": 9, "num_key_value_heads": 3}
    config = LlamaConfig(hidden_size=576, num_hidden_layers=30, intermediate_size=1536, vocab_size=words, **heads)
    layers = LlamaModel(config), torch.nn.Linear(576, words, bias=False)
    tokenizer = SimpleNamespace(conversation=lambda *_: [[5] * 5, [5] * 18])
    with patch.multiple(network, load_language_model=lambda _: layers, SmolVlmTokenizer=lambda _: tokenizer):
        yield


def build_model(settings, sizes):
    """On the meta device, with the weights frozen that training leaves alone."""
    spec = CAPTIONERS[settings.model]
    blueprint = Blueprint(inputs=settings.inputs, sizes=sizes, special=SPECIAL_IDS)
    with torch.device("meta"):
        if spec.pretrained:
            with smolvlm_without_files(sizes.words):
                model = spec.build(settings.model_config, replace(blueprint, pretrained=Path()))
        else:
            model = spec.build(settings.model_config, blueprint)
    for name, weight in model.named_parameters():
        weight.requires_grad_(spec.trains(name) and name != "inputs.categories.weight")
    return model


def usual_batch(train, sizes, lengths):
    """A batch of usual length: among 201 seeded ones, that whose longest caption is the median."""
    videos = train.batch_size // train.captions_per_video

    def captions(seed):
        chance = random.Random(seed)
        return [
            [[4] * max(1, round(chance.lognormvariate(*lengths))) for _ in range(train.captions_per_video)]
            for _ in range(videos)
        ]

    def longest(batch):
        return max(len(caption) for video in batch for caption in video)

    streams = [torch.zeros(videos, sizes.steps, width, device=CUDA) for width in sizes.streams]
    categories = torch.zeros(videos, dtype=torch.long, device=CUDA)
    return Batch(VideoBatch([""] * videos, streams, categories), sorted(map(captions, range(201)), key=longest)[100])


def count_update(preset, overrides=()):
    """Count a preset's second update, since the first also makes the optimiser's state and checks the graph."""
    settings = load_settings(preset, overrides)
    sizes, lengths = PRESETS[preset]
    model = build_model(settings, sizes)
    objective = CrossEntropy(50 if settings.words.max_words == "auto" else settings.words.max_words)
    # A replay launches the kernels of the work that was captured, so here it does that work again.
    with fake_cuda() as gpu, patch.object(graphs, "graph_capture", lambda _: lambda work: work):
        trainer = Trainer(model.to_empty(device=CUDA), objective, settings.train, settings.machine.cuda_graphs)
        batch = usual_batch(settings.train, sizes, lengths)
        trainer.update(batch, 1e-4)
        gpu.waits.clear()
        with Count() as count:
            trainer.update(batch, 1e-4)
    return {
        "operators": count.operators.total(),
        "casts": count.operators["_to_copy"],
        "gigabytes": round(count.bytes / 1e9, 2),
        "waits": len(gpu.waits),
        "cuda_graph": trainer.replays_graphs,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("presets", nargs="*", default=list(PRESETS))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    counts = {preset: count_update(preset, options.set) for preset in options.presets}
    if options.json:
        print(json.dumps(counts, indent=2))
        return
    print("| Preset | Operators | Casts among them | GB moved | Waits | As a CUDA graph |\n|---|---|---|---|---|---|")
    for preset, count in counts.items():
        print("| " + " | ".join(map(str, [preset, *count.values()])) + " |")


if __name__ == "__main__":
    main()
