"""What a caption may not do, as a mask over the ids that could come next."""

from dataclasses import dataclass

import torch
from torch import Tensor

from reelcap.models.tokenizer import SpecialIds


@dataclass(frozen=True)
class Rules:
    max_words: int
    no_repeat: int = 0
    """No run of this many words comes twice; 0 allows any."""
    never_last: tuple[int, ...] = ()
    """Words that cannot end a caption."""


class Mask:
    """The rules for one model. Its tables are put on the device once, so that applying it never waits for a GPU."""

    def __init__(self, rules: Rules, special: SpecialIds, vocabulary: int, device: torch.device) -> None:
        self.rules, self.special = rules, special
        self.most_ids = special.most_ids(rules.max_words)
        self._punctuated = bool(special.marks or special.closers)
        unwritten = (special.pad, special.start, *special.unwritten)
        tables = torch.zeros(4, vocabulary, dtype=torch.bool)
        for table, ids in zip(tables, (unwritten, rules.never_last, special.marks, special.closers), strict=True):
            table[list(ids)] = True
        self.never_written, self.never_last, self._marks, self._closers = tables.to(device, non_blocking=True)
        self._endings = torch.tensor([special.end, *special.closers]).to(device, non_blocking=True)

    def forbidden(self, ids: Tensor) -> Tensor:
        """Ids so far (videos, captions, length), the start mark first -> the mask (videos, captions, vocabulary)."""
        mask = self._among_marks(ids) if self._punctuated else self._among_words(ids)
        mask[..., self.special.end] &= ~mask.all(dim=-1)  # with nothing else left, a caption may always end
        return mask

    def with_one_ending(self, scores: Tensor) -> Tensor:
        """The likeliest way to end takes the log-probability of all, so that a full stop never divides a caption's."""
        if not self.special.closers:
            return scores
        endings = scores.index_select(-1, self._endings)
        likeliest, total = endings.argmax(dim=-1, keepdim=True), endings.logsumexp(dim=-1, keepdim=True)
        return scores.index_copy_(-1, self._endings, endings.fill_(-torch.inf).scatter_(-1, likeliest, total))

    def _among_words(self, words: Tensor) -> Tensor:
        mask, length = self._unrepeated(words), words.shape[-1] - 1
        if length == self.rules.max_words - 1:
            mask |= self.never_last
        # Last, since the end may also be the padding.
        mask[..., self.special.end] = self.never_last[words[..., -1]] | (length == 0)
        return mask.fill_(True) if length == self.rules.max_words else mask

    def _among_marks(self, ids: Tensor) -> Tensor:
        """The same rules on the words alone. A mark needs a word after it, and a closer the end."""
        is_word, last = ~(self._marks | self._closers)[ids], ids[..., -1:]
        count = is_word[..., 1:].sum(dim=-1, keepdim=True)
        words = ids.masked_fill(~is_word, self.special.start).gather(-1, is_word.byte().argsort(dim=-1, stable=True))
        full, after_mark = count >= self.rules.max_words, self._marks[last]
        mask = self._unrepeated(words) | (self.never_last & (count == self.rules.max_words - 1))
        mask |= full | (self._marks & after_mark)
        unfinished = (self.never_last[last] & ~full) | (count == 0) | after_mark
        mask.index_copy_(-1, self._endings, unfinished.expand(-1, -1, len(self._endings)))
        return mask | self._closers[last]

    def _unrepeated(self, words: Tensor) -> Tensor:
        mask, size = self.never_written.repeat(*words.shape[:2], 1), self.rules.no_repeat
        if size and words.shape[-1] > size:
            runs = words.unfold(-1, size, 1)  # (videos, captions, runs, size)
            repeats = (runs[..., :-1] == runs[..., -1:, 1:]).all(dim=-1)
            mask.scatter_(-1, runs[..., -1].masked_fill(~repeats, self.special.pad), True)
        return mask
