"""Step 1's cross-entropy and step 2's "checking for gaps". Both sum over words and average over captions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from data.vocabulary import Vocabulary
from models.captioner import PAD, Captioner
from models.search import Rules, beam_search, sample
from pipeline.feature_bank import Videos
from pipeline.metrics.prepared import References
from pipeline.settings import Step2Settings
from pipeline.training.batches import Batch, Caption, teacher_words


@dataclass(frozen=True)
class Step:
    loss: Tensor | None
    """None if there is nothing to learn from this batch."""
    figures: dict[str, float] = field(default_factory=dict)


Objective = Callable[[Captioner, Batch], Step]


def caption_losses(
    model: Captioner, videos: Videos, captions: Sequence[Sequence[Caption]], max_words: int, smoothing: float = 0.0
) -> Tensor:
    """(videos, captions): minus each caption's log-probability (SBAT eq. 14, TDAM eq. 10); 0 where there is none."""
    read, target = teacher_words(captions, max_words, videos.categories.device)
    real = (target != PAD).nonzero(as_tuple=True)
    logits = model(model.encode(videos.streams, videos.categories), read)
    losses = cross_entropy(logits.float(), target[real], reduction="none", label_smoothing=smoothing)
    return losses.new_zeros(target.shape).index_put(real, losses).sum(dim=-1)


@dataclass(frozen=True)
class CrossEntropy:
    max_words: int
    smoothing: float = 0.0

    def __call__(self, model: Captioner, batch: Batch) -> Step:
        losses = caption_losses(model, batch.videos, batch.captions, self.max_words, self.smoothing)
        return Step(losses.sum() / sum(map(len, batch.captions)))


@dataclass(frozen=True)
class CheckForGaps:
    """TDAM eq. 11 to 18: skip the videos that are mastered; mix cross-entropy with self-critical REINFORCE."""

    settings: Step2Settings
    references: References
    vocabulary: Vocabulary
    rules: Rules

    def mastery(self, video: str, caption: Caption) -> float:
        """Eq. 11."""
        tokens = self.vocabulary.decode(caption)
        return self.references.bleu4(video, tokens) + self.references.rouge_l(video, tokens)

    def reward(self, video: str, caption: Caption) -> float:
        if self.settings.reward == "cider":
            return self.references.cider(video, self.vocabulary.decode(caption))
        return self.mastery(video, caption)

    def __call__(self, model: Captioner, batch: Batch) -> Step:
        ids, counts = batch.videos.ids, [len(captions) for captions in batch.captions]
        model.eval()
        with torch.no_grad():
            memory = model.encode(batch.videos.streams, batch.videos.categories)
        greedy = [found[0].words for found in beam_search(model, memory, self.rules)]
        baselines = [self.reward(video, caption) for video, caption in zip(ids, greedy, strict=True)]
        gaps = [row for row, video in enumerate(ids) if self.mastery(video, greedy[row]) < self.settings.threshold]
        kept = sum(counts[row] for row in gaps)
        figures = {"reward": sum(baselines) / len(ids), "skipped": 1 - kept / sum(counts)}
        if not gaps:
            model.train()
            return Step(None, figures)

        draws = torch.rand(len(gaps), max(counts), self.rules.max_words + 1, device=memory[0].device)
        sampled = sample(model, [part[gaps] for part in memory], self.rules, draws)
        model.train()
        torch.clear_autocast_cache()  # weights that were cast for the searches carry no gradient
        # One pass serves both losses: each is a weighted sum of captions' negative log-probabilities.
        mix = self.settings.cross_entropy_weight
        captions, weights = [], []
        for row, hypotheses in zip(gaps, sampled, strict=True):
            samples = [hypothesis.words for hypothesis in hypotheses[: counts[row]]]
            advantages = [self.reward(ids[row], words) - baselines[row] for words in samples]  # eq. 15
            captions.append([*batch.captions[row], *samples])
            weights.append(torch.tensor([mix] * counts[row] + [(1 - mix) * gain for gain in advantages]))  # eq. 18
        losses = caption_losses(model, batch.videos.select(gaps), captions, self.rules.max_words)
        return Step((losses * torch.nn.utils.rnn.pad_sequence(weights, True).to(losses.device)).sum() / kept, figures)
