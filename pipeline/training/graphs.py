"""Cross-entropy's gradients from CUDA graphs.

An update is thousands of small kernels, which a GPU finishes faster than Python can launch them. A graph launches
them all at once. It serves one shape of batch, so captions are padded to one of a few lengths.
"""

import gc
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from models.captioner import Captioner
from pipeline.training.batches import Batch, teacher_words
from pipeline.training.losses import CrossEntropy, Loss

LENGTH_MULTIPLE = 8
NO_TARGET = -100


@dataclass(frozen=True)
class _Graph:
    """A replay reads `inputs` and writes `loss`, always at the same addresses."""

    kernels: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    loss: Tensor


class GraphedCrossEntropy:
    def __init__(self, model: Captioner, objective: CrossEntropy, weights: Sequence[Tensor], bf16: bool) -> None:
        self._model, self._objective, self._weights, self._bf16 = model, objective, weights, bf16
        gc.collect()  # an earlier training's graph, if it were freed during a capture, would break it
        self._gradients = [torch.empty_like(weight) for weight in weights]
        self._graphs: dict[tuple[int, ...], _Graph] = {}
        self._memory, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(model.device)

    def backward(self, batch: Batch) -> Loss:
        """Give every weight the gradient of this batch's loss."""
        inputs = padded_inputs(batch, self._objective.max_words, self._model)
        with torch.cuda.device(self._model.device):
            if (shape := tuple(inputs[0].shape)) not in self._graphs:
                self._graphs[shape] = self._capture([tensor.clone() for tensor in inputs])
            graph = self._graphs[shape]
            for fixed, new in zip(graph.inputs, inputs, strict=True):
                fixed.copy_(new)
            graph.kernels.replay()
        for weight, gradient in zip(self._weights, self._gradients, strict=True):
            weight.grad = gradient
        return Loss(graph.loss.clone())

    def _capture(self, inputs: list[Tensor]) -> _Graph:
        """Dropout's random numbers are put back, so that a resumed run, which captures again, draws the same ones."""
        kernels, training = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        with torch.random.fork_rng([self._model.device]):
            self._stream.wait_stream(training)
            with torch.cuda.stream(
                self._stream
            ):  # libraries set themselves up at a first call, which no graph may hold
                self._compute(inputs)
            training.wait_stream(self._stream)
            # Other threads go on reading features into pinned memory meanwhile.
            with torch.cuda.graph(kernels, self._memory, self._stream, capture_error_mode="thread_local"):
                loss = self._compute(inputs)
        return _Graph(kernels, inputs, loss)

    def _compute(self, inputs: list[Tensor]) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=self._bf16):
            loss = padded_loss(self._model, inputs, self._objective.smoothing)
        torch._foreach_copy_(self._gradients, torch.autograd.grad(loss, self._weights))
        return loss.detach()


def padded_inputs(batch: Batch, max_words: int, model: Captioner) -> list[Tensor]:
    """The words that are read and their targets, both (videos, captions, length); the categories; the streams."""
    read, target = teacher_words(batch.captions, max_words, model)
    extra = (0, -read.ids.shape[-1] % LENGTH_MULTIPLE)
    ids = pad(read.ids, extra, value=model.special.pad)
    targets = torch.full_like(ids, NO_TARGET).masked_scatter(read.to_device(pad(read.real, extra)), target)
    return [ids, targets, batch.videos.categories, *batch.videos.streams]


def padded_loss(model: Captioner, inputs: list[Tensor], smoothing: float) -> Tensor:
    """The value of `CrossEntropy`, by work whose shapes do not depend on the captions."""
    ids, targets, categories, *streams = inputs
    logits = model.padded_logits(model.encode(streams, categories), ids).float().flatten(0, 2)
    total = cross_entropy(logits, targets.flatten(), ignore_index=NO_TARGET, reduction="sum", label_smoothing=smoothing)
    return total / (targets[..., 0] != NO_TARGET).sum()
