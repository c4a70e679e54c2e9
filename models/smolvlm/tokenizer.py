"""SmolVLM2's own tokenizer, which keeps case and punctuation, and the conversation around a caption."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from reelcap.models.spec import PretrainedError
from reelcap.models.tokenizer import SpecialIds, Tokenizer

TOKENIZER = "tokenizer.json"
DIGEST = "tokenizer.sha256"

START = "<|im_start|>"
END = "<end_of_utterance>"
PAD = "<|im_end|>"
EDGE = "<fake_token_around_image>"
WHOLE_PICTURE = "<global-img>"


class SmolVlmTokenizer(Tokenizer):
    def __init__(self, pretrained: Path | None) -> None:
        import tokenizers

        assert pretrained
        path = pretrained / TOKENIZER
        published = path.read_bytes()
        self._digest = hashlib.sha256(published).hexdigest()
        try:
            self._pieces = tokenizers.Tokenizer.from_buffer(published)
        except ValueError as error:
            raise PretrainedError(f"{path}: damaged ({error}). Get it again.") from None
        self._pieces.encode_special_tokens = True  # so that a user's "<image>" stays text
        self._pieces.no_truncation()
        self._marks = {mark.content: id_ for id_, mark in self._pieces.get_added_tokens_decoder().items()}
        if lacking := {START, END, PAD, EDGE, WHOLE_PICTURE} - self._marks.keys():
            raise PretrainedError(f"{path}: not a tokenizer of SmolVLM2, since it has no {min(lacking)}.")
        start, end, pad = (self._marks[mark] for mark in (START, END, PAD))
        others = sorted(set(self._marks.values()) - {start, end, pad})
        self.special = SpecialIds(start=start, end=end, pad=pad, unwritten=tuple(others))

    @classmethod
    def learn(cls, captions: Sequence[str], min_count: int, earlier: Self | None, pretrained: Path | None) -> Self:
        return cls(pretrained)

    @classmethod
    def load(cls, folder: Path, pretrained: Path | None) -> Self:
        tokenizer = cls(pretrained)
        if tokenizer._digest != (folder / DIGEST).read_text():
            raise PretrainedError(f"{pretrained}: its {TOKENIZER} is not the one that {folder} was trained with.")
        return tokenizer

    def save(self, folder: Path) -> None:
        (folder / DIGEST).write_text(self._digest)

    def __len__(self) -> int:
        return self._pieces.get_vocab_size()

    def encode(self, text: str) -> list[int]:
        """A caption's ids, beginning with the space that follows "Assistant:" in the prompt."""
        return self._ids(f" {' '.join(text.split())}")

    def decode(self, ids: Sequence[int]) -> str:
        """The text on one line, and without half a character where the ids were cut."""
        return " ".join(self._pieces.decode(list(ids)).rstrip("\N{REPLACEMENT CHARACTER}").split())

    def conversation(self, prompt: str, pictures: int) -> list[list[int]]:
        """The ids before each picture's tokens, then those from the last picture to the caption's first word."""
        edge = self._marks[EDGE]
        opening = [edge, self._marks[WHOLE_PICTURE]]
        before_first = [self.special.start, *self._ids("User:"), *opening]
        between = [[edge, *opening] for _ in range(pictures - 1)]
        after_last = [edge, *self._ids(prompt), self.special.end, *self._ids("\nAssistant:")]
        return [before_first, *between, after_last]

    def _ids(self, text: str) -> list[int]:
        return self._pieces.encode(text, add_special_tokens=False).ids
