"""A model of transformers that goes on in bf16 if its numbers overflow fp16."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from reelcap.data.errors import InputError
from reelcap.pipeline.devices.choice import name_device, precision_name
from reelcap.pipeline.log import log

Result = TypeVar("Result")


class _Overflow(Exception):
    pass


class OverflowGuard:
    """Holds the model that `load` gives for a precision, and watches the logits that it computes.

    bf16 has the range of fp32 in the memory of fp16, and torch emulates it on a GPU that lacks it.
    """

    def __init__(self, name: str, load: Callable[[torch.dtype], Any], dtype: torch.dtype) -> None:
        self._name = name
        self._load = load
        self.model = self._watched(dtype)

    def run(self, work: Callable[[], Result]) -> Result:
        """Call `work`, which uses `self.model`. If that overflows, it is loaded in bf16 and `work` is called again."""
        try:
            return work()
        except _Overflow:
            if self.model.dtype != torch.float16:
                precision = precision_name(self.model.dtype)
                raise InputError(
                    f"{self._name} gives scores that are not finite in {precision}. Check its weights."
                ) from None
        log.warning(f"{self._name} overflows fp16, so it goes on in bf16.")
        del self.model  # since two copies may not fit
        self.model = self._watched(torch.bfloat16)
        name_device(f"Running {self._name}", self.model.device, torch.bfloat16)
        return self.run(work)

    def _watched(self, dtype: torch.dtype) -> Any:
        """The model in `dtype`, with a hook that raises `_Overflow` when its logits are not finite."""
        model = self._load(dtype)
        model.register_forward_hook(_require_finite)
        return model


def _require_finite(model: Any, inputs: Any, output: Any) -> None:
    """Raise `_Overflow` unless each row's largest logit is finite. A model may rule others out with minus infinity."""
    if not output.logits[:, -1].amax(dim=-1).isfinite().all():
        raise _Overflow
