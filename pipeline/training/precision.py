"""Training in bf16 from fp32 weights, without autocast's cast of each weight at each update."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from reelcap.models.captioner import Captioner

Result = TypeVar("Result")
BF16_LAYERS = {"cuda": (nn.Linear, nn.LSTMCell, nn.LayerNorm), "cpu": (nn.Linear, nn.LSTMCell)}
"""By the type of device, the layers that get bf16 weights. A GPU's layer norm still adds up in fp32."""


class MixedPrecision:
    """Runs a model under autocast. If the model allows it, its layers get weights that are bf16 already.

    The trained weights are cast all at once, and so are their gradients. Frozen ones are cast only once.
    """

    def __init__(self, model: Captioner, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self._device_type = model.device.type
        self._caller = _Caller(model)
        weights = {}
        if dtype == torch.bfloat16 and model.takes_bf16_weights:
            weights = _weights_of(self._caller, BF16_LAYERS.get(self._device_type, ()))
        self._trained = {name: weight for name, weight in weights.items() if weight.requires_grad}
        self._frozen = {name: weight.to(dtype) for name, weight in weights.items() if not weight.requires_grad}

    def run(self, work: Callable[[], Result]) -> Result:
        """Call `work`, which uses the model. Gradients of its result reach the model's own fp32 weights."""
        return self._call(work, self._cast_trained())

    def write_gradients(self, loss_of: Callable[[], Tensor], buffers: Mapping[Tensor, Tensor]) -> Tensor:
        """Compute a loss and return it. Each weight's gradient goes straight into that weight's buffer."""
        cast = self._cast_trained()
        loss = self._call(loss_of, cast)
        stand_ins = {self._trained[name]: weight for name, weight in cast.items()}
        gradients = torch.autograd.grad(loss, [stand_ins.get(weight, weight) for weight in buffers])
        for dtype in {gradient.dtype for gradient in gradients}:  # one kernel copies only tensors of one type
            pairs = [pair for pair in zip(buffers.values(), gradients, strict=True) if pair[1].dtype == dtype]
            torch._foreach_copy_([buffer for buffer, _ in pairs], [gradient for _, gradient in pairs])
        return loss.detach()

    def _cast_trained(self) -> dict[str, Tensor]:
        """Copies in bf16 of the trained weights, by name, through which gradients reach the fp32 ones."""
        cast = _CastTogether.apply(*self._trained.values()) if self._trained else ()
        return dict(zip(self._trained, cast, strict=True))

    def _call(self, work: Callable[[], Result], trained: dict[str, Tensor]) -> Result:
        """Call `work` under autocast, with the bf16 weights `trained` and the frozen ones put into the model."""
        with torch.autocast(self._device_type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            return torch.func.functional_call(self._caller, self._frozen | trained, work, tie_weights=False)


class _Caller(nn.Module):
    """A module that holds the model, and whose `forward` calls any function.

    `functional_call` swaps weights only around a module's `forward`, and a loss calls several methods.
    """

    def __init__(self, model: Captioner) -> None:
        super().__init__()
        self.model = model

    def forward(self, work: Callable[[], Result]) -> Result:
        return work()


def _weights_of(model: nn.Module, kinds: tuple[type[nn.Module], ...]) -> dict[str, Tensor]:
    """The weights of the model's layers of those kinds, by name."""
    return {
        name: weight
        for path, layer in model.named_modules()
        if isinstance(layer, kinds)
        for name, weight in layer.named_parameters(path)
    }


class _CastTogether(torch.autograd.Function):
    """Casts many weights to bf16 with one kernel, and their gradients back to fp32 with another."""

    @staticmethod
    def forward(_: Any, *weights: Tensor) -> tuple[Tensor, ...]:
        return _cast(weights, torch.bfloat16)

    @staticmethod
    def backward(_: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        return _cast(gradients, torch.float32)


def _cast(tensors: Sequence[Tensor], dtype: torch.dtype) -> tuple[Tensor, ...]:
    copies = tuple(tensor.new_empty(tensor.shape, dtype=dtype) for tensor in tensors)
    torch._foreach_copy_(copies, tuple(tensors))
    return copies
