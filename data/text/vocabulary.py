"""The words that a model knows."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from reelcap.data.atomic import write_json

SPECIAL = ("<PAD>", "<START>", "<END>", "<UNKNOWN>")  # upper case, so that no token of a caption equals one
_UNKNOWN = SPECIAL.index("<UNKNOWN>")
_ENOUGH_TO_JUDGE = 20
_RARELY = 0.02


class Vocabulary:
    def __init__(self, words: Sequence[str], never_last: Sequence[str] = ()) -> None:
        self.words = list(words)
        self.never_last = list(never_last)
        """Common words that hardly ever end a training caption ("a", "of"), in whatever language."""
        self.index = {word: i for i, word in enumerate(self.words)}

    @classmethod
    def build(cls, captions: Iterable[Sequence[str]], min_count: int, first: Sequence[str] = SPECIAL) -> "Vocabulary":
        """A vocabulary of `first`, in order, and then the words seen `min_count` times, the commonest first."""
        counts: Counter[str] = Counter()
        endings: Counter[str] = Counter()
        for caption in captions:
            counts.update(caption)
            endings.update(caption[-1:])
        common = sorted((word for word in counts if counts[word] >= min_count), key=lambda word: (-counts[word], word))
        frequent = [word for word in common if counts[word] >= _ENOUGH_TO_JUDGE]
        never_last = [word for word in frequent if endings[word] < _RARELY * counts[word]]
        return cls(list(dict.fromkeys([*first, *common])), never_last)

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, tokens: Iterable[str]) -> list[int]:
        return [self.index.get(token, _UNKNOWN) for token in tokens]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.words[i] for i in ids]

    def save(self, path: Path) -> None:
        write_json(path, {"words": self.words, "never_last": self.never_last})

    @classmethod
    def load(cls, path: Path) -> "Vocabulary":
        return cls(**json.loads(path.read_text(encoding="utf-8")))
