"""What search and training need of a model.

Every tensor starts with the video axis. The second axis of words and decoder states counts that video's
captions (or beams), which all share one encoding of it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from torch import Tensor, nn

from models.inputs import Inputs

PAD, START, END, UNKNOWN = range(4)

Memory = list[Tensor]
"""An encoded video; each tensor is (videos, ...)."""
State = list[Tensor]
"""What the decoder remembers of the words so far; each tensor is (videos, captions, ...)."""


@dataclass(frozen=True)
class Explanation:
    """What a model looked at while it wrote one caption."""

    attention: Tensor
    """(words, steps): each word's attention to the video."""
    gates: Tensor | None = None
    """(words,): TDAM's gate; near 1 the last word decides, near 0 the earlier ones do."""
    self_attention: Tensor | None = None
    """(steps, steps): SBAT's last encoder block on the first stream."""


class Captioner(nn.Module, ABC):
    inputs: Inputs
    embedding: nn.Embedding
    output: nn.Linear

    @abstractmethod
    def encode(self, streams: Sequence[Tensor], categories: Tensor | None = None) -> Memory:
        """Streams are (videos, steps, width); categories are (videos,)."""

    @abstractmethod
    def forward(self, memory: Memory, words: Tensor) -> Tensor:
        """Teacher forcing. (videos, captions, length) -> the next word's logits after each word that is not PAD."""

    @abstractmethod
    def step(self, memory: Memory, state: State | None, words: Tensor) -> tuple[Tensor, State]:
        """One more word. (videos, captions) -> logits (videos, captions, vocabulary); the first state is None."""

    @abstractmethod
    def explain(self, streams: Sequence[Tensor], categories: Tensor | None, words: Tensor) -> Explanation:
        """For one video, and words (1, 1, length) that begin with START; row i is the prediction after word i."""


@contextmanager
def recorded(module: nn.Module) -> Iterator[list[Tensor]]:
    """Collect what `module` returns during the block."""
    outputs: list[Tensor] = []
    with module.register_forward_hook(lambda _module, _inputs, output: outputs.append(output.detach().float())):
        yield outputs
