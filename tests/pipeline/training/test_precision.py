import pytest
import torch

from reelcap.pipeline.training import precision
from reelcap.pipeline.training.batches import Batch
from reelcap.pipeline.training.feeding.bank import VideoBatch
from reelcap.pipeline.training.losses import CrossEntropy
from reelcap.pipeline.training.precision import MixedPrecision
from tests.support.models import random_streams, tiny_model

BATCH = Batch(VideoBatch(["a", "b"], random_streams(2), torch.tensor([-1, -1])), [[[4, 5, 6], [7]], [[8, 9]]])


def loss_and_gradient(model, dtype):
    loss = MixedPrecision(model, dtype).run(lambda: CrossEntropy(9)(model, BATCH)).value
    gradients = torch.autograd.grad(loss, [weight for weight in model.parameters() if weight.requires_grad])
    return loss.item(), torch.cat([gradient.flatten() for gradient in gradients])


@pytest.mark.parametrize("layers_of", ["cpu", "cuda"])
@pytest.mark.parametrize(("name", "changes"), [("sbat", {"keys": "sample"}), ("tdam", {})])
def test_bf16_weights_give_the_fp32_weights_their_gradients_to_rounding(name, changes, layers_of, monkeypatch):
    monkeypatch.setitem(precision.BF16_LAYERS, "cpu", precision.BF16_LAYERS[layers_of])
    model = tiny_model(name, **changes)
    model.output.bias.requires_grad_(False)
    seen = []
    model.output.register_forward_pre_hook(lambda layer, _: seen.append((layer.weight.dtype, layer.bias.dtype)))
    expected_loss, expected = loss_and_gradient(model, torch.float32)
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):  # which has no LSTM in bf16 on older CPUs
        loss, found = loss_and_gradient(model, torch.bfloat16)
    assert seen == [(torch.float32,) * 2, (torch.bfloat16,) * 2]
    assert loss == pytest.approx(expected_loss, rel=0.01)
    assert (found - expected).norm() < 0.05 * expected.norm()
    assert {weight.dtype for weight in model.parameters()} == {found.dtype} == {torch.float32}


def test_a_model_that_does_not_take_bf16_weights_keeps_its_own():
    model = tiny_model("sbat")
    model.takes_bf16_weights = False
    assert MixedPrecision(model, torch.bfloat16).run(lambda: model.output.weight) is model.output.weight
