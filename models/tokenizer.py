"""A captioner's way from text to ids and back. Metrics never see ids: they split the finished text themselves."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True, kw_only=True)
class SpecialIds:
    """The ids that are not text. Any of the three may be one and the same."""

    start: int
    """Read before a caption's first word."""
    end: int
    pad: int
    unwritten: tuple[int, ...] = ()
    """Others that no caption may hold, such as that of the unknown word."""


class Tokenizer(ABC):
    special: SpecialIds
    never_last: Sequence[int] = ()
    """Ids on which `search.whole_endings` lets no caption end."""

    @classmethod
    @abstractmethod
    def learn(cls, captions: Sequence[str], min_count: int, earlier: Self | None, pretrained: Path | None) -> Self:
        """A tokenizer for the training captions. In fine-tuning, `earlier`'s ids must keep their meaning."""

    @classmethod
    @abstractmethod
    def load(cls, folder: Path, pretrained: Path | None) -> Self: ...

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write what `load` needs into the model's folder, as files beside the weights."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def encode(self, text: str) -> list[int]:
        """Without the start and the end."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str: ...

    def labels(self, ids: Sequence[int]) -> list[str]:
        """Each id's own text, for explanations and to look up word vectors."""
        return [self.decode([one]) for one in ids]
