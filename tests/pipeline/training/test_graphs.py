"""Updates from CUDA graphs. On the CPU, a likeness of a graph stands in for one."""

from dataclasses import replace

import pytest
import torch

from reelcap.models.captioner import run_recurrent_layers_in_fp32
from reelcap.models.sbat import attention
from reelcap.pipeline.settings.records import TrainSettings
from reelcap.pipeline.training import graphs
from reelcap.pipeline.training.batches import Batch
from reelcap.pipeline.training.feeding.bank import VideoBatch
from reelcap.pipeline.training.graphs import graphed_loss, padded_inputs, padded_loss
from reelcap.pipeline.training.loop import Trainer
from reelcap.pipeline.training.losses import CrossEntropy
from reelcap.pipeline.training.precision import MixedPrecision
from tests.support.models import SIZES, random_streams, tiny_model
from tests.support.replayed import capture_on_cpu

each_model = pytest.mark.parametrize("name", ["sbat", "tdam"])
OBJECTIVE = CrossEntropy(max_words=9, smoothing=0.1)
SHORT = [[[4, 5, 6], [7]], [[8, 9]]]
OTHER = [[[9], [5, 4]], [[6], [7, 8, 9, 4]]]
LONG = [[[4] * 12], [[5, 6]]]


@pytest.fixture(autouse=True)
def graphs_on_the_cpu(request, monkeypatch):
    """NumPy's choice of keys would be no part of the likeness, and oneDNN's LSTM keeps no state outside training."""
    on_gpu = graphs.graph_capture
    monkeypatch.setattr(graphs, "graph_capture", lambda device: on_gpu(device) or capture_on_cpu)
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setattr(attention, "nth_largest", lambda scores, n: scores.topk(n).values[..., -1:])
    monkeypatch.setattr(attention, "FUSED_DEVICES", {"cpu", "cuda"})
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        yield


def batch_of(captions, seed, device="cpu"):
    streams = [stream.to(device) for stream in random_streams(2, seed=seed)]
    return Batch(VideoBatch(["a", "b"], streams, torch.tensor([seed % 2, -1], device=device)), captions)


def model_on(name, device="cpu", dropout=0.0):
    model = tiny_model(name, replace(SIZES, categories=2), dropout=dropout).to(device).train()
    run_recurrent_layers_in_fp32(model)
    return model


def trained(model, cuda_graphs):
    """After three updates: whether graphs are still in use, the losses and the weights."""
    torch.manual_seed(1)
    trainer = Trainer(model, OBJECTIVE, TrainSettings(precision="fp32"), cuda_graphs)
    for seed, captions in enumerate([SHORT, OTHER, LONG]):
        trainer.update(batch_of(captions, seed, model.device), 0.01)
    trainer.read_losses()
    return trainer.replays_graphs, [update["loss"] for update in trainer.progress.figures], model.state_dict()


@each_model
@pytest.mark.parametrize("captions", [SHORT, LONG])
def test_padding_changes_neither_the_loss_nor_its_gradients(name, captions, device):
    model = model_on(name, device)
    batch = batch_of(captions, 1, device)
    expected = OBJECTIVE(model, batch).value
    found = padded_loss(model, padded_inputs(batch, OBJECTIVE.max_words, model), OBJECTIVE.smoothing)
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(loss, list(model.parameters())) for loss in (found, expected))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_padding_stops_at_the_longest_caption_allowed_and_logits_are_only_for_words():
    ids, places, targets, captions, *_ = padded_inputs(batch_of(LONG, 0), 9, model_on("tdam"))
    assert ids.shape == (2, 1, 10)
    assert places.tolist() == [*range(9), 10, 11, 12]
    assert (len(targets), captions) == (12, 2)


@each_model
def test_a_replay_follows_new_batches_and_new_weights(name, device):
    model = model_on(name, device)
    weights = list(model.parameters())
    graphed = graphed_loss(model, OBJECTIVE, MixedPrecision(model, torch.float32))
    for seed, captions in enumerate([SHORT, LONG, OTHER, LONG, SHORT]):
        batch = batch_of(captions, seed, device)
        found = graphed.backward(batch).value
        expected = OBJECTIVE(model, batch).value
        torch.testing.assert_close(found, expected.detach())
        gradients = torch.autograd.grad(expected, weights)
        torch.testing.assert_close([weight.grad for weight in weights], list(gradients), atol=1e-3, rtol=1e-3)
        del expected
        torch.optim.SGD(weights, 0.01).step()


@each_model
def test_a_replay_in_bf16_passes_the_check_and_each_draws_new_dropout(name, device):
    model = model_on(name, device, dropout=0.3)
    graphed = graphed_loss(model, OBJECTIVE, MixedPrecision(model, torch.bfloat16))
    assert len({graphed.backward(batch_of(SHORT, 1, device)).value.item() for _ in range(3)}) == 3


def fails(work):
    raise torch.OutOfMemoryError("CUDA out of memory.\nMore words.")


def replays_nothing(work):
    capture_on_cpu(work)
    return lambda: None


def fails_later(work):
    """The check's graph is captured, and training's is not."""
    graphs_so_far.append(work)
    return capture_on_cpu(work) if len(graphs_so_far) == 1 else fails(work)


graphs_so_far = []


@pytest.mark.parametrize(
    ("capture", "cause"),
    [
        (fails, "an update could not be captured (CUDA out of memory)."),
        (fails_later, "an update could not be captured (CUDA out of memory)."),
        (replays_nothing, "a replayed update gave another loss than an ordinary one."),
    ],
)
def test_training_goes_on_eagerly_as_if_no_graph_had_been_tried(capture, cause, monkeypatch, caplog):
    graphs_so_far.clear()
    monkeypatch.setattr(graphs, "graph_capture", lambda _: capture)
    _, losses, weights = trained(model_on("sbat", dropout=0.3), cuda_graphs=False)
    replays, found_losses, found_weights = trained(model_on("sbat", dropout=0.3), cuda_graphs=True)
    assert not replays
    assert found_losses == losses
    torch.testing.assert_close(found_weights, weights, atol=0, rtol=0)
    assert caplog.messages == [f"Training goes on without CUDA graphs, which is slower, because {cause}"]


def test_a_check_that_finds_no_memory_gives_the_graphs_up(monkeypatch, caplog):
    monkeypatch.setattr(graphs.GraphedLoss, "check", lambda *_: fails(None))
    replays, losses, _ = trained(model_on("tdam"), cuda_graphs=True)
    assert (replays, len(losses)) == (False, 3)
    assert "too little memory" in caplog.text


def test_one_wrong_gradient_is_found(monkeypatch, caplog):
    model = model_on("sbat")
    write_gradients = MixedPrecision.write_gradients

    def loses_one(precision, loss_of, buffers):
        loss = write_gradients(precision, loss_of, buffers)
        buffers[model.decoder[0].words_norm.weight].zero_()
        return loss

    monkeypatch.setattr(MixedPrecision, "write_gradients", loses_one)
    assert not trained(model, cuda_graphs=True)[0]
    assert "gave other gradients" in caplog.text


def test_a_model_that_waits_for_its_device_is_trained_eagerly(device, caplog):
    """On a GPU this breaks a real capture, after which dropout must still be able to draw its numbers."""
    models = [model_on("sbat", device, dropout=0.3) for _ in range(2)]
    for model in models:
        model.dropout.register_forward_hook(lambda _, __, output: output + 0 * output.sum().item())
    _, expected, _ = trained(models[0], cuda_graphs=False)
    replays, losses, _ = trained(models[1], cuda_graphs=True)
    assert not replays
    assert losses == pytest.approx(expected, rel=1e-4)
    assert "an update could not be captured" in caplog.text


def test_the_check_leaves_the_weights_the_statistics_and_the_random_state_alone(device):
    model = model_on("tdam", device, dropout=0.3)
    model.normalise = torch.nn.BatchNorm1d(SIZES.steps, device=device)
    graphed = graphed_loss(model, OBJECTIVE, MixedPrecision(model, torch.float32))
    before = {name: value.clone() for name, value in model.state_dict().items()}
    torch.manual_seed(2)
    graphed.check(batch_of(SHORT, 0, device))
    drawn = torch.rand(3, device=device)
    torch.manual_seed(2)
    assert torch.equal(drawn, torch.rand(3, device=device))
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)
    assert model.training and all(weight.grad is None for weight in model.parameters())
    graphed.backward(batch_of(SHORT, 0, device))
    assert model.normalise.num_batches_tracked == 1  # the capture's own passes are not counted
