"""Greedy, sampled and beam search over a batch of videos, on any captioner's cached state."""

from dataclasses import dataclass
from itertools import compress

import torch
from torch import Tensor

from reelcap.models.captioner import Captioner, Memory
from reelcap.models.rules import Mask, Rules

WORDS_BETWEEN_LOOKS = {"cpu": 1}
"""How many words are written between looks at which captions have ended, by the type of device; 4 on any other."""


@dataclass(frozen=True)
class Hypothesis:
    words: tuple[int, ...]
    """The caption's ids, without the start and end marks."""
    log_probability: float


def _allowed(logits: Tensor, words: Tensor, finished: Tensor, mask: Mask) -> Tensor:
    """Log-probabilities of what may follow. A finished caption is followed by padding alone, at no cost."""
    scores = logits.float().log_softmax(dim=-1).masked_fill_(mask.forbidden(words) | finished[..., None], -torch.inf)
    scores[..., mask.special.pad].masked_fill_(finished, 0)
    return scores


def _time_to_look(words: Tensor, mask: Mask) -> bool:
    """Whether to see which captions have ended. On a GPU that means waiting for it, so it is done less often."""
    written = words.shape[-1] - 1
    return written % WORDS_BETWEEN_LOOKS.get(words.device.type, 4) == 0 or written > mask.most_ids


def _on_host(words: Tensor, totals: Tensor, finished: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Copy the three tensors to the CPU in one transfer, in which the totals' bits travel as integers."""
    joined = torch.cat([words.int(), totals[..., None].view(torch.int32), finished[..., None].int()], dim=-1).cpu()
    return joined[..., :-2], joined[..., -2].view(torch.float32), joined[..., -1].bool()


def _hypotheses(words: Tensor, totals: Tensor, end: int) -> list[Hypothesis]:
    """One video's captions, each up to its `end` mark, leaving out those that are impossible."""
    pairs = zip(words.tolist(), totals.tolist(), strict=True)
    return [Hypothesis(tuple(row[1 : row.index(end, 1)]), total) for row, total in pairs if total > -torch.inf]


@torch.no_grad()
def beam_search(
    model: Captioner, memory: Memory, rules: Rules, beam: int = 1, length_penalty: float = 0.0
) -> list[list[Hypothesis]]:
    """Each video's captions, best first by log-probability / length ** length_penalty. A beam of 1 is greedy."""
    device = memory[0].device
    special = model.special
    videos = list(range(len(memory[0])))  # those still being searched
    words = torch.full((len(videos), 1, 1), special.start, device=device)
    totals = torch.zeros(len(videos), 1, device=device)
    finished = torch.zeros_like(totals, dtype=torch.bool)
    results: list[list[Hypothesis]] = [[] for _ in videos]
    logits, state = model.next_word(memory, None, words[..., -1])
    mask = Mask(rules, special, logits.shape[-1], device)
    while True:
        candidates = (totals[..., None] + mask.with_one_ending(_allowed(logits, words, finished, mask))).flatten(1)
        totals, best = candidates.topk(min(beam, candidates.shape[1]))
        parents = best // logits.shape[-1]
        chosen = best % logits.shape[-1]
        rows = torch.arange(len(videos), device=device)
        words = torch.cat([words[rows[:, None], parents], chosen[..., None]], dim=-1)
        finished = finished.gather(1, parents) | (chosen == special.end) | (totals == -torch.inf)

        if _time_to_look(words, mask):
            all_words, all_totals, ended = _on_host(words, totals, finished)
            done = (ended.all(dim=1) | (words.shape[-1] > mask.most_ids + 1)).tolist()
            for row in compress(range(len(videos)), done):
                captions = _hypotheses(all_words[row], all_totals[row], special.end)
                captions.sort(key=lambda caption: -caption.log_probability / (len(caption.words) + 1) ** length_penalty)
                results[videos[row]] = captions
            if all(done):
                return results
            if any(done):
                going = [row for row in range(len(videos)) if not done[row]]
                videos = [videos[row] for row in going]
                rows = torch.tensor(going).to(device, non_blocking=True)
                words, totals, finished, parents, *memory = (
                    part[rows] for part in (words, totals, finished, parents, *memory)
                )
        logits, state = model.next_word(memory, model.reorder(state, rows, parents), words[..., -1])


@torch.no_grad()
def sample(model: Captioner, memory: Memory, rules: Rules, draws: Tensor) -> list[list[Hypothesis]]:
    """Captions drawn from the model. `draws` is uniform noise, (videos, captions, most ids + 1)."""
    words = torch.full((*draws.shape[:2], 1), model.special.start, device=draws.device)
    totals = torch.zeros(draws.shape[:2], device=draws.device)
    finished = torch.zeros_like(totals, dtype=torch.bool)
    logits, state = model.next_word(memory, None, words[..., -1])
    mask = Mask(rules, model.special, logits.shape[-1], draws.device)
    for draw in draws.unbind(dim=-1):
        scores = _allowed(logits, words, finished, mask)
        cumulative = scores.softmax(dim=-1).cumsum(dim=-1)
        chosen = torch.searchsorted(cumulative, draw[..., None].clamp(min=1e-9) * cumulative[..., -1:])
        totals += scores.gather(-1, chosen)[..., 0]
        words = torch.cat([words, chosen], dim=-1)
        finished |= chosen[..., 0] == model.special.end
        if _time_to_look(words, mask):
            all_words, all_totals, ended = _on_host(words, totals, finished)
            if ended.all() or words.shape[-1] > mask.most_ids + 1:
                break
        logits, state = model.next_word(memory, state, words[..., -1])
    return [_hypotheses(*of_one_video, model.special.end) for of_one_video in zip(all_words, all_totals, strict=True)]
