from dataclasses import replace

import pytest
import torch

from models.captioner import run_recurrent_layers_in_fp32
from pipeline.feeding.bank import VideoBatch
from pipeline.training.batches import Batch
from pipeline.training.graphs import GraphedCrossEntropy, padded_inputs, padded_loss
from pipeline.training.losses import CrossEntropy
from tests.support.models import SIZES, random_streams, tiny_model

pytestmark = pytest.mark.parametrize("name", ["sbat", "tdam"])
OBJECTIVE = CrossEntropy(max_words=9, smoothing=0.1)
SHORT, OTHER, LONG = [[[4, 5, 6], [7]], [[8, 9]]], [[[9], [5, 4]], [[6], [7, 8, 9, 4]]], [[[4] * 12], [[5, 6]]]


def batch_of(captions, seed, device):
    streams = [stream.to(device) for stream in random_streams(2, seed=seed)]
    return Batch(VideoBatch(["a", "b"], streams, torch.tensor([seed % 2, -1], device=device)), captions)


def model_on(name, device, dropout=0.0):
    model = tiny_model(name, replace(SIZES, categories=2), dropout=dropout).to(device).train()
    run_recurrent_layers_in_fp32(model)
    return model, list(model.parameters())


@pytest.mark.parametrize("captions", [SHORT, LONG])
def test_padding_changes_neither_the_loss_nor_its_gradients(name, captions, device):
    (model, weights), batch = model_on(name, device), batch_of(captions, 1, device)
    expected = OBJECTIVE(model, batch).value
    found = padded_loss(model, padded_inputs(batch, OBJECTIVE.max_words, model), OBJECTIVE.smoothing)
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(loss, weights) for loss in (found, expected))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


@pytest.mark.gpu
def test_a_replay_follows_new_batches_and_new_weights(name):
    model, weights = model_on(name, "cuda")
    graphed = GraphedCrossEntropy(model, OBJECTIVE, weights, bf16=False)
    for seed, captions in enumerate([SHORT, LONG, OTHER, LONG, SHORT]):
        batch = batch_of(captions, seed, "cuda")
        found, expected = graphed.backward(batch).value, OBJECTIVE(model, batch).value
        torch.testing.assert_close(found, expected.detach())
        gradients = torch.autograd.grad(expected, weights)
        torch.testing.assert_close([weight.grad for weight in weights], list(gradients), atol=1e-3, rtol=1e-3)
        del expected
        torch.optim.SGD(weights, 0.01).step()


@pytest.mark.gpu
def test_each_replay_draws_new_dropout(name):
    model, weights = model_on(name, "cuda", dropout=0.3)
    graphed = GraphedCrossEntropy(model, OBJECTIVE, weights, bf16=True)
    assert len({graphed.backward(batch_of(SHORT, 1, "cuda")).value.item() for _ in range(3)}) == 3
