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
        self.rules = rules
        self.special = special
        self.most_ids = special.most_ids(rules.max_words)
        self._punctuated = bool(special.marks or special.closers)
        unwritten = (special.pad, special.start, *special.unwritten)
        tables = torch.zeros(4, vocabulary, dtype=torch.bool)
        for table, ids in zip(tables, (unwritten, rules.never_last, special.marks, special.closers), strict=True):
            table[list(ids)] = True
        self.never_written, self.never_last, self._marks, self._closers = tables.to(device, non_blocking=True)
        self._endings = torch.tensor([special.end, *special.closers]).to(device, non_blocking=True)

    def forbidden(self, ids: Tensor) -> Tensor:
        """Which ids may not come next, as (videos, captions, vocabulary).

        `ids` are the captions so far, (videos, captions, length), with the start mark first.
        """
        mask = self._among_marks(ids) if self._punctuated else self._among_words(ids)
        mask[..., self.special.end] &= ~mask.all(dim=-1)  # with nothing else left, a caption may always end
        return mask

    def with_one_ending(self, scores: Tensor) -> Tensor:
        """Give the likeliest way to end the log-probability of all ways, in place, and forbid the others.

        Otherwise a caption's probability would be divided between its forms with and without a full stop.
        """
        if not self.special.closers:
            return scores
        endings = scores.index_select(-1, self._endings)
        likeliest = endings.argmax(dim=-1, keepdim=True)
        total = endings.logsumexp(dim=-1, keepdim=True)
        return scores.index_copy_(-1, self._endings, endings.fill_(-torch.inf).scatter_(-1, likeliest, total))

    def _among_words(self, words: Tensor) -> Tensor:
        """What is forbidden next, for a tokenizer whose ids are all words."""
        mask = self._unrepeated(words)
        length = words.shape[-1] - 1
        if length == self.rules.max_words - 1:
            mask |= self.never_last
        # Last, since the end may also be the padding.
        mask[..., self.special.end] = self.never_last[words[..., -1]] | (length == 0)
        return mask.fill_(True) if length == self.rules.max_words else mask

    def _among_marks(self, ids: Tensor) -> Tensor:
        """What is forbidden next, for a tokenizer that also has ids for punctuation.

        The rules count the words alone. A mark needs a word after it, and a closer needs the end.
        """
        is_word = ~(self._marks | self._closers)[ids]
        count = is_word[..., 1:].sum(dim=-1, keepdim=True)
        words_last = is_word.byte().argsort(dim=-1, stable=True)
        words = ids.masked_fill(~is_word, self.special.start).gather(-1, words_last)
        last = ids[..., -1:]
        full = count >= self.rules.max_words
        after_mark = self._marks[last]
        mask = self._unrepeated(words) | (self.never_last & (count == self.rules.max_words - 1))
        mask |= full | (self._marks & after_mark)
        unfinished = (self.never_last[last] & ~full) | (count == 0) | after_mark
        mask.index_copy_(-1, self._endings, unfinished.expand(-1, -1, len(self._endings)))
        return mask | self._closers[last]

    def _unrepeated(self, words: Tensor) -> Tensor:
        """A mask of the ids that are never written, and of those that would repeat a run of `no_repeat` words."""
        mask = self.never_written.repeat(*words.shape[:2], 1)
        size = self.rules.no_repeat
        if size and words.shape[-1] > size:
            runs = words.unfold(-1, size, 1)  # (videos, captions, runs, size)
            repeats = (runs[..., :-1] == runs[..., -1:, 1:]).all(dim=-1)
            mask.scatter_(-1, runs[..., -1].masked_fill(~repeats, self.special.pad), True)
        return mask
