"""The papers' tokenizer: lower-case words without punctuation, from a vocabulary of the training captions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from reelcap.data.errors import InputError
from reelcap.data.text.vocabulary import SPECIAL, Vocabulary
from reelcap.data.text.words import detokenize, tokenize
from reelcap.models.tokenizer import SpecialIds, Tokenizer
from reelcap.pipeline.model_folder.card import VOCABULARY


class WordTokenizer(Tokenizer):
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        pad, start, end, unknown = vocabulary.encode(SPECIAL)
        self.special = SpecialIds(start=start, end=end, pad=pad, unwritten=(unknown,))
        self.never_last = vocabulary.encode(vocabulary.never_last)

    @classmethod
    def learn(cls, captions: Sequence[str], min_count: int, earlier: Self | None, pretrained: Path | None) -> Self:
        """A tokenizer of the words that come at least `min_count` times, after all those of an `earlier` one."""
        first_words = earlier.vocabulary.words if earlier else SPECIAL
        vocabulary = Vocabulary.build(map(tokenize, captions), min_count, first_words)
        if len(vocabulary) == len(SPECIAL):
            raise InputError(f"No word comes {min_count} times in the training captions. Lower words.min_count.")
        return cls(vocabulary)

    @classmethod
    def load(cls, folder: Path, pretrained: Path | None) -> Self:
        return cls(Vocabulary.load(folder / VOCABULARY))

    def save(self, folder: Path) -> None:
        self.vocabulary.save(folder / VOCABULARY)

    def __len__(self) -> int:
        return len(self.vocabulary)

    def encode(self, text: str) -> list[int]:
        return self.vocabulary.encode(tokenize(text))

    def decode(self, ids: Sequence[int]) -> str:
        return detokenize(self.labels(ids))

    def labels(self, ids: Sequence[int]) -> list[str]:
        return self.vocabulary.decode(ids)
