"""What search and training need of a model.

Every tensor starts with the video axis. The second axis of words and decoder states counts that video's
captions (or beams), which all share one encoding of it. A "word" is any id of the model's tokenizer.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from types import MethodType
from typing import Any, Self

import torch
from torch import Tensor, nn

from reelcap.models.configs import Blueprint
from reelcap.models.inputs import InputLayer

Memory = list[Tensor]
"""Encoded videos; each tensor is (videos, ...)."""
State = Any
"""What the decoder remembers of the words so far. Only the model itself looks inside."""


@dataclass(frozen=True)
class Words:
    """Padded captions. Only the lengths tell padding from words, since the padding's id may also be a mark's."""

    ids: Tensor
    """(videos, captions, length)."""
    lengths: Tensor
    """(videos, captions), on the CPU, so that reading them never waits for a GPU. An absent caption has length 0."""

    @classmethod
    def unpadded(cls, ids: Tensor) -> "Words":
        return cls(ids, torch.full(ids.shape[:2], ids.shape[2]))

    @cached_property
    def real(self) -> Tensor:
        """Which positions hold a word: a mask in the shape of `ids`, on the CPU."""
        return torch.arange(self.ids.shape[-1]) < self.lengths[..., None]

    @cached_property
    def places(self) -> Tensor:
        """Where the words stand in the flattened `ids`, on the device of `ids`."""
        return self.to_device(self.real.flatten().nonzero()[:, 0])

    def packed(self, values: Tensor) -> Tensor:
        """(videos, captions, length, ...) -> (words, ...), without the padding."""
        return values.flatten(0, 2).index_select(0, self.places)

    def to_device(self, values: Tensor) -> Tensor:
        """Move a tensor that was worked out from the lengths to the device of `ids`."""
        return values.to(self.ids.device, non_blocking=True)


@dataclass(frozen=True)
class Explanation:
    """What a model looked at while it wrote one caption."""

    attention: Tensor
    """(words, steps): each word's attention to the video."""
    gates: Tensor | None = None
    """(words,): near 1 the last word decides the next, near 0 the earlier ones do."""
    self_attention: Tensor | None = None
    """(steps, steps): the encoder's attention within the first stream."""


class PerStream(nn.ModuleList):
    """One layer for each stream, in their order, or none at all. Fine-tuning drops a stream's layer with the stream."""


class Captioner(nn.Module, ABC):
    """A subclass must have `encode` and `next_word`. The other methods make it faster, or offer more."""

    most_videos = 128
    """The most videos in one search, so that it fits in 4 GB. A GPU with more room takes up to eight times as many."""
    videos_together = 1
    """How many new videos are worth waiting for, however slowly they come, to caption them in one search."""
    fits_cuda_graphs = False
    """Whether `encode` and `logits_at` use every weight, and copy nothing to or from the CPU."""
    takes_bf16_weights = False
    """Whether training in bf16 may swap the weights of its linear layers, LSTM cells and layer norms for bf16 ones."""

    def __init__(self, blueprint: Blueprint, width: int) -> None:
        """Make the input layer, `self.inputs`. `width` is that of the vector which its `category` gives."""
        super().__init__()
        self.special = blueprint.special
        self.inputs = InputLayer(blueprint.inputs, blueprint.sizes, width)
        self.unsaved: frozenset[str] = frozenset()
        """The entries of the state dict that the spec leaves out of checkpoints and saved models."""
        self.untrained: frozenset[str] = frozenset()
        """The entries of the state dict that the spec does not train."""

    @abstractmethod
    def encode(self, streams: Sequence[Tensor], categories: Tensor | None = None) -> Memory:
        """Encode videos for the decoder. Streams are (videos, steps, width); categories are (videos,)."""

    @abstractmethod
    def next_word(self, memory: Memory, state: State | None, words: Tensor) -> tuple[Tensor, State]:
        """Read one word. (videos, captions) -> the next one's logits (videos, captions, ids); no state at first."""

    def forward(self, memory: Memory, words: Words) -> Tensor:
        """Teacher forcing: the logits that follow each word, as (words, ids) in the order of `words.packed`."""
        return self.logits_at(memory, words.ids, words.places)

    def logits_at(self, memory: Memory, ids: Tensor, places: Tensor) -> Tensor:
        """The logits that follow some of the `ids` (videos, captions, length), as (places, ids).

        `places` count through the flattened `ids`. No shape here may depend on the values of either.
        """
        state = None
        logits = []
        for word in ids.unbind(dim=-1):
            following, state = self.next_word(memory, state, word)
            logits.append(following)
        return torch.stack(logits, dim=2).flatten(0, 2).index_select(0, places)

    def reorder(self, state: State, videos: Tensor, parents: Tensor) -> State:
        """The state of the beams that go on: beam j of video i continues beam `parents[i, j]` of video `videos[i]`.

        As it stands, this serves a state that is a list of tensors (videos, captions, ...).
        """
        return [part[videos[:, None], parents] for part in state]

    def explain(self, streams: Sequence[Tensor], categories: Tensor | None, words: Words) -> Explanation | None:
        """What the model looked at for one video and one caption, or None if it cannot say.

        The caption begins with the start mark, and row i is about the prediction after word i.
        """
        return None

    def finish(self, text: str, at_limit: bool) -> tuple[str, bool]:
        """A search's text as it is to be shown, and whether to say that it was cut. `at_limit`: it could not go on."""
        return text, at_limit

    def summary(self, streams: Sequence[Tensor]) -> Tensor:
        """One vector a video, by which consensus finds similar ones. It must not depend on trained weights."""
        return self.inputs(streams).mean(dim=1)

    def start_from_frequencies(self, log_frequencies: Tensor) -> None:
        """Before training, take note of the logarithm of each id's share of the training captions."""

    def word_embedding(self) -> nn.Embedding | None:
        """The table that `words.vectors` fills, if there is one."""
        return None

    def train(self, mode: bool = True) -> Self:
        """Set the mode as torch does, but keep layers with untrained buffers, such as a frozen batch norm, in eval."""
        super().train(mode)
        for name, _ in self.named_buffers():
            if name in self.untrained and "." in name:
                self.get_submodule(name.rpartition(".")[0]).training = False
        return self

    @property
    def device(self) -> torch.device:
        return self.inputs.mean.device

    def saved_weights(self) -> dict[str, Tensor]:
        return {name: value for name, value in self.state_dict().items() if name not in self.unsaved}

    def load_saved(self, weights: Mapping[str, Tensor]) -> None:
        """Load what `saved_weights` gave. It is as strict as `load_state_dict` about all but the unsaved weights."""
        own = self.state_dict()
        self.load_state_dict({**{name: own[name] for name in self.unsaved}, **weights})


def run_recurrent_layers_in_fp32(model: nn.Module) -> None:
    """Make the model's LSTMs and GRUs leave autocast on a GPU.

    It would give cuDNN's layers fp16 even if asked for bf16, and their gradients would vanish.
    """

    def forward(layer: nn.RNNBase, sequence: Any, hx: Any = None) -> Any:
        if not (sequence.is_cuda and torch.is_autocast_enabled("cuda")):
            return type(layer).forward(layer, sequence, hx)
        if isinstance(hx, Tensor):
            hx = hx.float()
        elif hx:  # an LSTM's state is a pair
            hx = tuple(part.float() for part in hx)
        with torch.autocast("cuda", enabled=False):
            return type(layer).forward(layer, sequence.float(), hx)

    for layer in model.modules():
        if isinstance(layer, nn.RNNBase) and type(layer).__module__.startswith("torch."):
            layer.forward = MethodType(forward, layer)


@contextmanager
def recorded(module: nn.Module) -> Iterator[list[Tensor]]:
    """Collect what `module` returns during the block."""
    outputs: list[Tensor] = []
    with module.register_forward_hook(lambda _module, _inputs, output: outputs.append(output.detach().float())):
        yield outputs
