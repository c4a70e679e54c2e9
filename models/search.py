"""Greedy, sampled and beam search over a batch of videos, on any captioner's cached state."""

from dataclasses import dataclass

import torch
from torch import Tensor

from models.captioner import END, PAD, START, UNKNOWN, Captioner, Memory, State


@dataclass(frozen=True)
class Rules:
    """What a caption may not do."""

    max_words: int
    no_repeat: int = 0
    """No run of this many words comes twice; 0 allows any."""
    never_last: tuple[int, ...] = ()
    """Words that cannot end a caption."""

    def forbidden(self, words: Tensor, vocabulary: int) -> Tensor:
        """Words so far (videos, captions, length), START first -> the mask (videos, captions, vocabulary)."""
        length = words.shape[-1] - 1
        mask = words.new_zeros(*words.shape[:2], vocabulary, dtype=torch.bool)
        if self.no_repeat and length >= self.no_repeat:
            runs = words.unfold(-1, self.no_repeat, 1)  # (videos, captions, runs, no_repeat)
            repeats = (runs[..., :-1] == runs[..., -1:, 1:]).all(dim=-1)
            mask.scatter_(-1, torch.where(repeats, runs[..., -1], PAD), True)
        never_last = words.new_tensor(self.never_last)
        mask[..., END] = torch.isin(words[..., -1], never_last) | (length == 0)
        if length == self.max_words - 1:
            mask[..., never_last] = True
        mask[..., [PAD, START, UNKNOWN]] = True
        if length == self.max_words:
            mask[...] = True
        mask[..., END] &= ~mask.all(dim=-1)  # with nothing else left, a caption may always end
        return mask


@dataclass(frozen=True)
class Hypothesis:
    words: tuple[int, ...]
    """Without START and END."""
    log_probability: float


def _next_word(logits: Tensor, words: Tensor, rules: Rules) -> Tensor:
    """Log-probabilities of what may follow. A finished caption is followed by PAD alone, at no cost."""
    scores = logits.float().log_softmax(dim=-1).masked_fill_(rules.forbidden(words, logits.shape[-1]), -torch.inf)
    finished = _finished(words)
    scores.masked_fill_(finished[..., None], -torch.inf)
    scores[..., PAD].masked_fill_(finished, 0)
    return scores


def _finished(words: Tensor) -> Tensor:
    return (words[..., -1] == END) | (words[..., -1] == PAD)


def _hypotheses(words: Tensor, totals: Tensor) -> list[Hypothesis]:
    pairs = zip(words.tolist(), totals.tolist(), strict=True)
    return [Hypothesis(tuple(row[1 : row.index(END)]), total) for row, total in pairs if total > -torch.inf]


@torch.no_grad()
def beam_search(
    model: Captioner, memory: Memory, rules: Rules, beam: int = 1, length_penalty: float = 0.0
) -> list[list[Hypothesis]]:
    """Each video's captions, best first by log-probability / length ** length_penalty. A beam of 1 is greedy."""
    device = memory[0].device
    videos = torch.arange(len(memory[0]), device=device)  # those still being searched
    words = torch.full((len(videos), 1, 1), START, device=device)
    totals = torch.zeros(len(videos), 1, device=device)
    state: State | None = None
    results: list[list[Hypothesis]] = [[] for _ in videos]
    while len(videos):
        logits, state = model.step(memory, state, words[..., -1])
        candidates = (totals[..., None] + _next_word(logits, words, rules)).flatten(1)
        totals, best = candidates.topk(min(beam, candidates.shape[1]))
        parents, chosen = best // logits.shape[-1], best % logits.shape[-1]
        rows = torch.arange(len(videos), device=device)[:, None]
        words = torch.cat([words[rows, parents], chosen.masked_fill(totals == -torch.inf, PAD)[..., None]], dim=-1)

        done = _finished(words).all(dim=1) | (words.shape[-1] > rules.max_words + 1)
        if done.any():
            for video, its_words, its_totals in zip(videos[done].tolist(), words[done], totals[done], strict=True):
                found = _hypotheses(its_words, its_totals)
                results[video] = sorted(found, key=lambda h: -h.log_probability / (len(h.words) + 1) ** length_penalty)
            videos, words, totals, rows, parents, *memory = (
                part[~done] for part in (videos, words, totals, rows, parents, *memory)
            )
        state = [part[rows, parents] for part in state]
    return results


@torch.no_grad()
def sample(model: Captioner, memory: Memory, rules: Rules, draws: Tensor) -> list[list[Hypothesis]]:
    """Captions drawn from the model. `draws` is uniform noise, (videos, captions, max_words + 1)."""
    words = torch.full((*draws.shape[:2], 1), START, device=draws.device)
    totals = torch.zeros(draws.shape[:2], device=draws.device)
    state: State | None = None
    for draw in draws.unbind(dim=-1):
        logits, state = model.step(memory, state, words[..., -1])
        scores = _next_word(logits, words, rules)
        cumulative = scores.softmax(dim=-1).cumsum(dim=-1)
        chosen = torch.searchsorted(cumulative, draw[..., None].clamp(min=1e-9) * cumulative[..., -1:])
        totals += scores.gather(-1, chosen)[..., 0]
        words = torch.cat([words, chosen], dim=-1)
        if _finished(words).all():
            break
    return [_hypotheses(its_words, its_totals) for its_words, its_totals in zip(words, totals, strict=True)]
