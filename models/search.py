"""Greedy, sampled and beam search over a batch of videos, on any captioner's cached state."""

from dataclasses import dataclass

import torch
from torch import Tensor

from models.captioner import Captioner, Memory, State
from models.tokenizer import SpecialIds


@dataclass(frozen=True)
class Rules:
    """What a caption may not do."""

    max_words: int
    no_repeat: int = 0
    """No run of this many words comes twice; 0 allows any."""
    never_last: tuple[int, ...] = ()
    """Words that cannot end a caption."""

    def forbidden(self, words: Tensor, vocabulary: int, special: SpecialIds) -> Tensor:
        """Words so far (videos, captions, length), the start mark first -> the mask (videos, captions, vocabulary)."""
        length = words.shape[-1] - 1
        mask = words.new_zeros(*words.shape[:2], vocabulary, dtype=torch.bool)
        if self.no_repeat and length >= self.no_repeat:
            runs = words.unfold(-1, self.no_repeat, 1)  # (videos, captions, runs, no_repeat)
            repeats = (runs[..., :-1] == runs[..., -1:, 1:]).all(dim=-1)
            mask.scatter_(-1, torch.where(repeats, runs[..., -1], special.pad), True)
        never_last = words.new_tensor(self.never_last)
        if length == self.max_words - 1:
            mask[..., never_last] = True
        mask[..., [special.pad, special.start, *special.unwritten]] = True
        # After those, since the end mark may be one of them.
        mask[..., special.end] = torch.isin(words[..., -1], never_last) | (length == 0)
        if length == self.max_words:
            mask[...] = True
        mask[..., special.end] &= ~mask.all(dim=-1)  # with nothing else left, a caption may always end
        return mask


@dataclass(frozen=True)
class Hypothesis:
    words: tuple[int, ...]
    """Without the start and end marks."""
    log_probability: float


def _allowed(logits: Tensor, words: Tensor, finished: Tensor, rules: Rules, special: SpecialIds) -> Tensor:
    """Log-probabilities of what may follow. A finished caption is followed by padding alone, at no cost."""
    forbidden = rules.forbidden(words, logits.shape[-1], special) | finished[..., None]
    scores = logits.float().log_softmax(dim=-1).masked_fill_(forbidden, -torch.inf)
    scores[..., special.pad].masked_fill_(finished, 0)
    return scores


def _hypotheses(words: Tensor, totals: Tensor, end: int) -> list[Hypothesis]:
    pairs = zip(words.tolist(), totals.tolist(), strict=True)
    return [Hypothesis(tuple(row[1 : row.index(end, 1)]), total) for row, total in pairs if total > -torch.inf]


@torch.no_grad()
def beam_search(
    model: Captioner, memory: Memory, rules: Rules, beam: int = 1, length_penalty: float = 0.0
) -> list[list[Hypothesis]]:
    """Each video's captions, best first by log-probability / length ** length_penalty. A beam of 1 is greedy."""
    device, special = memory[0].device, model.special
    videos = torch.arange(len(memory[0]), device=device)  # those still being searched
    words = torch.full((len(videos), 1, 1), special.start, device=device)
    totals = torch.zeros(len(videos), 1, device=device)
    finished = torch.zeros_like(totals, dtype=torch.bool)
    state: State | None = None
    results: list[list[Hypothesis]] = [[] for _ in videos]
    while len(videos):
        logits, state = model.next_word(memory, state, words[..., -1])
        candidates = (totals[..., None] + _allowed(logits, words, finished, rules, special)).flatten(1)
        totals, best = candidates.topk(min(beam, candidates.shape[1]))
        parents, chosen = best // logits.shape[-1], best % logits.shape[-1]
        rows = torch.arange(len(videos), device=device)
        words = torch.cat([words[rows[:, None], parents], chosen[..., None]], dim=-1)
        finished = finished.gather(1, parents) | (chosen == special.end) | (totals == -torch.inf)

        done = finished.all(dim=1) | (words.shape[-1] > rules.max_words + 1)
        if done.any():
            for video, its_words, its_totals in zip(videos[done].tolist(), words[done], totals[done], strict=True):
                found = _hypotheses(its_words, its_totals, special.end)
                results[video] = sorted(found, key=lambda h: -h.log_probability / (len(h.words) + 1) ** length_penalty)
            videos, words, totals, finished, rows, parents, *memory = (
                part[~done] for part in (videos, words, totals, finished, rows, parents, *memory)
            )
        if len(videos):
            state = model.reorder(state, rows, parents)
    return results


@torch.no_grad()
def sample(model: Captioner, memory: Memory, rules: Rules, draws: Tensor) -> list[list[Hypothesis]]:
    """Captions drawn from the model. `draws` is uniform noise, (videos, captions, max_words + 1)."""
    special = model.special
    words = torch.full((*draws.shape[:2], 1), special.start, device=draws.device)
    totals = torch.zeros(draws.shape[:2], device=draws.device)
    finished = torch.zeros_like(totals, dtype=torch.bool)
    state: State | None = None
    for draw in draws.unbind(dim=-1):
        logits, state = model.next_word(memory, state, words[..., -1])
        scores = _allowed(logits, words, finished, rules, special)
        cumulative = scores.softmax(dim=-1).cumsum(dim=-1)
        chosen = torch.searchsorted(cumulative, draw[..., None].clamp(min=1e-9) * cumulative[..., -1:])
        totals += scores.gather(-1, chosen)[..., 0]
        words = torch.cat([words, chosen], dim=-1)
        finished |= chosen[..., 0] == special.end
        if finished.all():
            break
    return [_hypotheses(*of_one_video, special.end) for of_one_video in zip(words, totals, strict=True)]
