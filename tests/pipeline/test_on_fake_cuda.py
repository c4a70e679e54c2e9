"""Extraction, training and search on a fake GPU: devices and types agree, and the host waits only where it must."""

import math
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch

from reelcap.data.text.vocabulary import SPECIAL, Vocabulary
from reelcap.extractors.registry import spec
from reelcap.models.captioner import run_recurrent_layers_in_fp32
from reelcap.models.rules import Rules
from reelcap.models.search import beam_search, sample
from reelcap.pipeline.features.build import build_extractor
from reelcap.pipeline.features.networks import Network
from reelcap.pipeline.features.window_batches import Queued, WindowBatch, prepare_piece
from reelcap.pipeline.metrics.prepared import References
from reelcap.pipeline.model_folder.word_tokenizer import WordTokenizer
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.settings.records import Step2Settings, TrainSettings
from reelcap.pipeline.training import loop
from reelcap.pipeline.training.batches import load_batches
from reelcap.pipeline.training.feeding.bank import FeatureBank
from reelcap.pipeline.training.graphs import padded_inputs, padded_loss
from reelcap.pipeline.training.loop import Trainer
from reelcap.pipeline.training.losses import CheckForGaps, CrossEntropy
from reelcap.pipeline.training.precision import MixedPrecision
from tests.support.checkpoints import write_seeded
from tests.support.fake_cuda import CUDA, fake_cuda
from tests.support.models import END, SIZES, random_streams, tiny_model
from tests.support.network_inputs import blocky_frames
from tests.support.smolvlm import TOKENS, WIDTH, language_model

each_model = pytest.mark.parametrize(
    ("name", "changes"), [("sbat", {}), ("sbat", {"keys": "sample"}), ("tdam", {}), ("tdam", {"normalise": True})]
)
DRAW = [(0, [[4, 5, 6], [7]]), (2, [[8, 9]])]
SETTINGS = TrainSettings(clip_norm=1.0, weight_decay=0.1)
LARGE = ["inception_resnet_v2.tf_in1k", "inception_v3.tf_in1k", "i3d", "i3d-inception", "c3d", "vggish"]


def bank(most_bytes=math.inf, device=CUDA):
    streams = [dict(zip("abc", stream.numpy(), strict=True)) for stream in random_streams(3)]
    return FeatureBank(streams, {"a": 0, "b": 1, "c": -1}, device, most_bytes)


def unending(shape, dtype):
    """What search reads back: the first of several videos has ended, and the rest never do until they must."""
    values = torch.zeros(shape, dtype=dtype)
    if dtype == torch.int32:
        values[..., -3] = END
        values[0, :, -1] = len(values) > 1
    return values


def test_the_fake_sees_each_kind_of_wait_and_mistake():
    with fake_cuda() as gpu:
        ones = torch.ones(3, device=CUDA)
        for wait in (
            ones.cpu,
            ones.sum().item,
            lambda: ones[[0, 1]],
            lambda: ones.new_tensor([1]),
            lambda: ones[torch.tensor([0])],
        ):
            gpu.waits.clear()
            wait()
            assert len(gpu.waits) == 1
        for mistake in (lambda: ones + torch.ones(3), lambda: ones[None] @ ones[None].T.half(), ones.nonzero):
            with pytest.raises(RuntimeError):
                mistake()


@pytest.mark.parametrize(
    ("free", "most", "place"), [(1e9, math.inf, "device"), (2000, math.inf, "host"), (1e9, 1000, "store")]
)
def test_features_stay_where_there_is_room_and_a_stated_size_is_a_cap(free, most, place):
    with fake_cuda(free_bytes=free) as gpu:
        features = bank(most)
        assert (features.size_bytes, features.place) == (3 * 12 * 11 * 4, place)
        gpu.waits.clear()
        (videos,) = features.serve([[2, 0]])
        assert {tensor.device for tensor in (*videos.streams, videos.categories)} == {CUDA}
        assert (videos.streams[0].shape, gpu.waits) == ((2, 12, 6), [])
        assert features.statistics()[0].shape == (11,)


@each_model
def test_cross_entropy_waits_only_when_the_losses_are_read(name, changes, monkeypatch):
    monkeypatch.setattr(loop, "UPDATES_BETWEEN_READS", 2)
    model = tiny_model(name, replace(SIZES, categories=2), **changes)
    with fake_cuda() as gpu:
        trainer = Trainer(model.to(CUDA), CrossEntropy(8, smoothing=0.1), SETTINGS)
        batches, waits = load_batches(bank(), [DRAW] * 2), []
        gpu.waits.clear()
        for batch in batches:
            trainer.update(batch, 1e-3)
            waits.append(list(gpu.waits))
    assert waits == [[], ["download"]]
    assert gpu.types["addmm"] >= {torch.bfloat16}
    assert "_fused_adamw_" in gpu.types
    assert not [operation for operation, types in gpu.types.items() if torch.float16 in types]
    assert name != "tdam" or gpu.types["cudnn_lstm"] == {torch.float32}


@each_model
def test_what_a_cuda_graph_holds_neither_waits_nor_copies_from_the_host(name, changes):
    run_recurrent_layers_in_fp32(model := tiny_model(name, replace(SIZES, categories=2), **changes).train())
    with fake_cuda() as gpu:
        (batch,), _ = load_batches(bank(), [DRAW]), model.to(CUDA)
        gpu.waits.clear()
        inputs = padded_inputs(batch, 8, model)
        gpu.uploaded_bytes = 0
        buffers = {weight: torch.empty_like(weight) for weight in model.parameters()}
        MixedPrecision(model, torch.bfloat16).write_gradients(lambda: padded_loss(model, inputs, 0.1), buffers)
    assert (gpu.waits, gpu.uploaded_bytes) == ([], 0)


@each_model
def test_the_backward_pass_needs_no_values_either(name, changes, monkeypatch):
    """On the meta device, reading a value or choosing a shape by one is an error."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # which knows no meta device
    model = tiny_model(name, **changes).to("meta").train()
    (batch,) = load_batches(bank(0, torch.device("meta")), [DRAW])
    CrossEntropy(8)(model, batch).value.backward()
    assert all(weight.grad is not None for weight in model.parameters())


@each_model
def test_search_waits_once_in_four_words(name, changes):
    model, rules = tiny_model(name, **changes), Rules(7, no_repeat=2, never_last=(4,))
    with fake_cuda() as gpu:
        gpu.read_back = unending
        memory = model.to(CUDA).encode([stream.to(CUDA) for stream in random_streams(3)])
        gpu.waits.clear()
        found = beam_search(model, memory, rules, beam=3)
        assert [len(beam[0].words) for beam in found] == [3, 7, 7]
        assert gpu.waits == ["download"] * 2  # for seven words and the end mark
        gpu.waits.clear()
        assert len(sample(model, memory, rules, torch.rand(3, 2, 8, device=CUDA))) == 3
        assert gpu.waits == ["download"] * 2


@pytest.mark.parametrize("name", ["sbat", "tdam"])
def test_step_2_waits_only_for_its_two_searches(name):
    model, tokenizer = tiny_model(name), WordTokenizer(Vocabulary([*SPECIAL, *"abcdefghij"]))
    references = References({video: ["a b"] for video in "abc"})
    with fake_cuda() as gpu:
        gpu.read_back = unending
        trainer = Trainer(model.to(CUDA), CheckForGaps(Step2Settings(), references, tokenizer, Rules(3)), SETTINGS)
        (batch,) = load_batches(bank(), [DRAW])
        gpu.waits.clear()
        trainer.update(batch, 1e-3)
        assert gpu.waits == ["download"] * 2
    assert trainer.progress.figures[0]["skipped"] == 0
    assert not [operation for operation, types in gpu.types.items() if torch.float16 in types]


def test_the_pretrained_captioner_waits_no_more_than_the_others(smolvlm):
    (model, _), name = language_model(smolvlm), f"smolvlm:tiled:{smolvlm}"
    tower = build_extractor(name, smolvlm / "model.safetensors").extractor
    streams = [{video: np.zeros((1, TOKENS * WIDTH), np.float32) for video in "abc"}]
    with fake_cuda() as gpu:
        network = Network(lambda: tower, spec(name), ExtractSettings(device="cuda"))
        trainer = Trainer(model.to(CUDA), CrossEntropy(8), SETTINGS)
        (batch,) = load_batches(FeatureBank(streams, dict.fromkeys("abc", -1), CUDA, math.inf), [DRAW])
        gpu.waits.clear()
        trainer.update(batch, 1e-3)
        assert gpu.waits == []
        gpu.read_back = lambda shape, dtype: torch.full(shape, model.special.end, dtype=dtype)
        beam_search(model.eval(), model.encode(batch.videos.streams), Rules(7), beam=3)
        assert network.run(prepare_piece(blocky_frames(4), {network: [0, 1, 2, 3]})[network][None]).shape == (
            1,
            TOKENS * WIDTH,
        )
        assert gpu.waits == ["download", "event"]


def on_gpu(name, folder):
    extractor = build_extractor(name, write_seeded(name, folder) if spec(name).files else None).extractor
    extractor.fold_batch_norms()  # here, since it looks at values
    extractor.fold_batch_norms = lambda: None
    return lambda: Network(lambda: extractor, spec(name), ExtractSettings(device="cuda"))


@pytest.mark.parametrize(
    "name",
    [
        "resnet18.a1_in1k",
        "frame-difference",
        "log-mel",
        *(pytest.param(name, marks=pytest.mark.slow) for name in LARGE),
    ],
)
def test_an_extractor_waits_only_for_its_own_result(name, tmp_path):
    load, its = on_gpu(name, tmp_path), spec(name)
    piece = np.zeros((2, 15_600), np.float32) if its.kind == "sound" else blocky_frames(2)
    with fake_cuda() as gpu:
        network = load()
        gpu.waits.clear()
        (prepared := Future()).set_result(prepare_piece(piece, {network: [0, 1]}))
        features = network.run(
            WindowBatch(network, [Queued([(0,) * its.frames, (1,) * its.frames], [([0, 1], prepared)], {})])
        )
    assert (features.ndim, len(features), features.dtype, gpu.waits) == (2, 2, np.float32, ["event"])
    if its.files:
        assert (network.precision, gpu.types.get("conv2d") or gpu.types["conv3d"]) == ("fp16", {torch.float16})


def test_a_piece_is_uploaded_once_for_all_networks(tmp_path):
    loads, piece = [on_gpu(name, tmp_path) for name in ("resnet18.a1_in1k", "frame-difference")], blocky_frames(6)
    with fake_cuda() as gpu:
        image, motion = (load() for load in loads)
        gpu.uploaded_bytes = 0
        prepared = prepare_piece(piece, {image: [1, 4], motion: list(range(6))})
    assert [len(frames) for frames in prepared.values()] == [2, 6]
    assert piece.nbytes <= gpu.uploaded_bytes < 1.01 * piece.nbytes
