"""A captioner's way from text to ids and back. Metrics never see ids: they split the finished text themselves."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self


@dataclass(frozen=True, kw_only=True)
class SpecialIds:
    """The ids that are not text. Any of `start`, `end` and `pad` may be one and the same."""

    start: int
    """Read before a caption's first word."""
    end: int
    pad: int
    unwritten: tuple[int, ...] = ()
    """Other ids that no caption may hold, such as that of the unknown word."""
    marks: tuple[int, ...] = ()
    """Punctuation and case, of which one may stand before any word. Settings that count words pass over them."""
    closers: tuple[int, ...] = ()
    """Ways to finish a caption, such as a full stop. One may stand just before the end; it is not a word either."""

    @cached_property
    def _not_words(self) -> frozenset[int]:
        return frozenset([*self.marks, *self.closers])

    def count_words(self, ids: Sequence[int]) -> int:
        """How many of the ids are words, and not marks or closers."""
        return sum(id_ not in self._not_words for id_ in ids) if self._not_words else len(ids)

    def first_words(self, ids: Sequence[int], count: int) -> Sequence[int]:
        """The ids of a caption that has more than `count` words, up to and with the last of so many."""
        word_positions = [position for position, id_ in enumerate(ids) if id_ not in self._not_words]
        return ids[: word_positions[count - 1] + 1]

    def most_ids(self, words: int) -> int:
        """The most ids in a caption of so many words, which may have a mark before each and one closer."""
        marks = words if self.marks else 0
        closers = 1 if self.closers else 0
        return words + marks + closers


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
        """A caption's ids, without the start and the end."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str: ...

    def labels(self, ids: Sequence[int]) -> list[str]:
        """Each id's own text, for explanations and to look up word vectors."""
        return [self.decode([id_]) for id_ in ids]
