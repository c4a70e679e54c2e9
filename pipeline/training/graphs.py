"""Cross-entropy's gradients from CUDA graphs.

An update is thousands of small kernels, which a GPU finishes faster than Python can launch them. A graph launches
them all at once. It serves one shape of batch, so batches are padded to one of a few shapes.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from reelcap.models.captioner import Captioner
from reelcap.pipeline.devices.cuda_graphs import Capture, Replay, graph_capture
from reelcap.pipeline.training.batches import Batch, teacher_words
from reelcap.pipeline.training.losses import CrossEntropy, Loss, Objective, without_dropout
from reelcap.pipeline.training.precision import MixedPrecision

LENGTH_MULTIPLE = 4
NO_TARGET = -100
LOSS_TOLERANCE = 2**-7
"""The relative error of a replayed loss that is taken for rounding: one step between bf16's numbers."""
GRADIENT_TOLERANCE = 0.1
"""The relative error of a weight's gradient that is taken for rounding, which adds up through the layers."""


class UnusableGraph(Exception):
    """Training must go on without graphs. The weights and the random state are as they were before the attempt."""


class GraphedLoss:
    """Cross-entropy from CUDA graphs. The first batch is also computed without one, to check them."""

    def __init__(self, model: Captioner, objective: CrossEntropy, precision: MixedPrecision, capture: Capture) -> None:
        self._model = model
        self._objective = objective
        self._precision = precision
        self._capture = capture
        weights: list[Tensor] = [weight for weight in model.parameters() if weight.requires_grad]
        self._gradients = {weight: torch.empty_like(weight) for weight in weights}
        self._loss = torch.empty((), device=model.device)
        self._inputs: dict[tuple[int, torch.Size], Tensor] = {}
        """What the graphs read, by position among the inputs and shape. Graphs share the large ones, the features."""
        self._replays: dict[tuple, Replay] = {}
        self._is_checked = False

    def backward(self, batch: Batch) -> Loss:
        """Give every weight the gradient of this batch's loss."""
        try:
            if not self._is_checked:
                self.check(batch)
            self._replay(batch)
        except torch.OutOfMemoryError:  # the check needs room for a graph and for an ordinary update
            raise UnusableGraph("the GPU has too little memory for them") from None
        for weight, gradient in self._gradients.items():
            weight.grad = gradient
        return Loss(self._loss.clone())

    def check(self, batch: Batch) -> None:
        """Compare a replayed update with an ordinary one, without dropout, and raise `UnusableGraph` if they differ.

        The graph is captured on inputs of zeros, so one that did not follow its inputs would be found out.
        """
        device = self._model.device
        generators = [device] if device.type == "cuda" else []
        with without_dropout(self._model), torch.random.fork_rng(generators):
            self._replay(batch)
            loss = self._precision.run(lambda: self._objective(self._model, batch)).value
            assert loss is not None
            gradients = torch.autograd.grad(loss, list(self._gradients))
        if _differs([self._loss], [loss.detach()], LOSS_TOLERANCE):
            raise UnusableGraph("a replayed update gave another loss than an ordinary one")
        if _differs(list(self._gradients.values()), gradients, GRADIENT_TOLERANCE):
            raise UnusableGraph("a replayed update gave other gradients than an ordinary one")
        self._is_checked = True

    def _replay(self, batch: Batch) -> None:
        """Leave the batch's loss in `_loss`, and its gradients in `_gradients`."""
        padded = padded_inputs(batch, self._objective.max_words, self._model)
        inputs = [self._input_like(tensor, position) for position, tensor in enumerate(padded)]
        # The check's graph, which has no dropout, is kept too: torch cannot use a pool again once it has no graph.
        key = self._model.training, *(tensor.shape for tensor in inputs)
        if key not in self._replays:
            self._replays[key] = self._captured(inputs)
        for fixed, new in zip(inputs, padded, strict=True):
            fixed.copy_(new)
        self._replays[key]()

    def _input_like(self, tensor: Tensor, position: int) -> Tensor:
        """The fixed tensor from which graphs read the input of this position and shape."""
        key = position, tensor.shape
        if key not in self._inputs:
            self._inputs[key] = torch.empty_like(tensor)
        return self._inputs[key]

    def _captured(self, inputs: list[Tensor]) -> Replay:
        """Capture a graph that computes the loss and the gradients from these fixed inputs."""

        def loss() -> Tensor:
            return padded_loss(self._model, inputs, self._objective.smoothing)

        def compute() -> None:
            self._loss.copy_(self._precision.write_gradients(loss, self._gradients))

        for tensor in inputs:  # another graph's places may lie beyond these words
            tensor.zero_()
        try:
            with _buffers_kept(self._model):
                return self._capture(compute)
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise UnusableGraph(f"an update could not be captured ({cause})") from None


def graphed_loss(model: Captioner, objective: Objective, precision: MixedPrecision) -> GraphedLoss | None:
    """The objective as CUDA graphs, or None if the model, the objective or the device cannot use them."""
    if not (model.fits_cuda_graphs and isinstance(objective, CrossEntropy)):
        return None
    capture = graph_capture(model.device)
    return GraphedLoss(model, objective, precision, capture) if capture else None


def padded_inputs(batch: Batch, max_words: int, model: Captioner) -> list[Tensor]:
    """The arguments of `padded_loss`, in one of a few shapes.

    They are the words that are read (videos, captions, length); the places among them that hold no padding, and
    those places' targets; the number of captions; the categories; and the streams.
    """
    read, targets = teacher_words(batch.captions, max_words, model)
    length = read.ids.shape[-1]
    longest = max(length, max_words + 1)
    padded_length = min(length + -length % LENGTH_MULTIPLE, longest)
    ids = pad(read.ids, (0, padded_length - length), value=model.special.pad)
    places = pad(read.real, (0, padded_length - length)).flatten().nonzero()[:, 0]
    spare = -len(places) % (2 * read.lengths.numel())  # so the captions' mean length is rounded up to an even number
    captions = torch.tensor(sum(map(len, batch.captions)))
    return [
        ids,
        read.to_device(pad(places, (0, spare))),
        pad(targets, (0, spare), value=NO_TARGET),
        read.to_device(captions),
        batch.videos.categories,
        *batch.videos.streams,
    ]


def padded_loss(model: Captioner, inputs: list[Tensor], smoothing: float) -> Tensor:
    """The value of `CrossEntropy`, by work whose shapes do not depend on the inputs' values."""
    ids, places, targets, captions, categories, *streams = inputs
    logits = model.logits_at(model.encode(streams, categories), ids, places).float()
    total = cross_entropy(logits, targets, ignore_index=NO_TARGET, reduction="sum", label_smoothing=smoothing)
    return total / captions


def _differs(actual: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float) -> bool:
    """Whether any tensor is further from its twin than `tolerance` times the twin's length, or is not finite.

    A tensor that is tiny beside the others may be all rounding error, so it is measured against their length.
    """
    errors = torch.stack([(tensor - twin).norm() for tensor, twin in zip(actual, expected, strict=True)])
    lengths = torch.stack([tensor.norm() for tensor in expected])
    is_close = errors <= tolerance * (lengths + lengths.norm() / 10_000)
    return bool((~is_close).any())


@contextmanager
def _buffers_kept(model: Captioner) -> Iterator[None]:
    """Undo what the block adds to running statistics, such as a batch norm's."""
    before = [buffer.clone() for buffer in model.buffers()]
    try:
        yield
    finally:
        for buffer, value in zip(model.buffers(), before, strict=True):
            buffer.copy_(value)
