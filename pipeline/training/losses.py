"""The first phase's cross-entropy and the second's "checking for gaps".

Both sum over words and average over captions. The numbers of equations are those of Xiao and Shi (2019).
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from reelcap.data.text.words import scored_text
from reelcap.models.captioner import Captioner, Memory
from reelcap.models.rules import Mask, Rules
from reelcap.models.search import beam_search, sample
from reelcap.models.tokenizer import Tokenizer
from reelcap.pipeline.metrics.prepared import References
from reelcap.pipeline.model_folder.saved_model import require_finite
from reelcap.pipeline.settings.records import Step2Settings
from reelcap.pipeline.training.batches import Batch, Caption, teacher_words
from reelcap.pipeline.training.feeding.bank import VideoBatch


@dataclass(frozen=True)
class Loss:
    value: Tensor | None
    """None if there is nothing to learn from this batch."""
    figures: dict[str, float] = field(default_factory=dict)


Objective = Callable[[Captioner, Batch], Loss]


@dataclass(frozen=True)
class CrossEntropy:
    """Eq. 10."""

    max_words: int
    smoothing: float = 0.0

    def __call__(self, model: Captioner, batch: Batch) -> Loss:
        return Loss(self.total(model, batch.videos, batch.captions) / sum(map(len, batch.captions)))

    def total(self, model: Captioner, videos: VideoBatch, captions: Sequence[Sequence[Caption]]) -> Tensor:
        read, target = teacher_words(captions, self.max_words, model)
        logits = model(model.encode(videos.streams, videos.categories), read)
        return cross_entropy(logits.float(), target, reduction="sum", label_smoothing=self.smoothing)


@contextmanager
def without_dropout(model: Captioner) -> Iterator[None]:
    """`eval`, but for recurrent layers, which cuDNN can give gradients for only while they are training."""
    was_training = model.training
    rates = {layer: layer.dropout for layer in model.modules() if isinstance(layer, torch.nn.RNNBase)}
    model.eval()
    for layer in rates:
        layer.train().dropout = 0.0
    try:
        yield
    finally:
        model.train(was_training)
        for layer, rate in rates.items():
            layer.dropout = rate


@dataclass(frozen=True)
class CheckForGaps:
    """Eq. 11 to 18: skip the videos that are mastered; mix cross-entropy with self-critical REINFORCE."""

    settings: Step2Settings
    references: References
    tokenizer: Tokenizer
    rules: Rules

    def mastery(self, videos: Sequence[str], captions: Sequence[Caption]) -> list[float]:
        """Eq. 11, for each caption of its video."""
        texts = self._texts(captions)
        return (self.references.bleu4(videos, texts) + self.references.rouge_l(videos, texts)).tolist()

    def rewards(self, videos: Sequence[str], captions: Sequence[Caption]) -> list[float]:
        if self.settings.reward == "cider":
            return self.references.cider(videos, self._texts(captions)).tolist()
        return self.mastery(videos, captions)

    def _texts(self, captions: Sequence[Caption]) -> list[str]:
        return [scored_text(self.tokenizer.decode(caption)) for caption in captions]

    def __call__(self, model: Captioner, batch: Batch) -> Loss:
        ids, counts = batch.videos.ids, [len(captions) for captions in batch.captions]
        with without_dropout(model):
            memory = model.encode(batch.videos.streams, batch.videos.categories)
            greedy = [found[0].words for found in require_finite(beam_search(model, memory, self.rules))]
        baselines = self.rewards(ids, greedy)
        gaps = [row for row, mastery in enumerate(self.mastery(ids, greedy)) if mastery < self.settings.threshold]
        kept, mix = sum(counts[row] for row in gaps), self.settings.cross_entropy_weight
        figures = {"reward": sum(baselines) / len(ids), "skipped": 1 - kept / sum(counts)}
        if not gaps:
            return Loss(None, figures)

        rows = torch.tensor(gaps).to(model.device, non_blocking=True)
        memory = [part[rows] for part in memory]
        draws = torch.rand(
            len(gaps), max(counts), model.special.most_ids(self.rules.max_words) + 1, device=memory[0].device
        )
        with without_dropout(model):
            drawn = zip(gaps, sample(model, memory, self.rules, draws), strict=True)
            samples = {row: [hypothesis.words for hypothesis in found[: counts[row]]] for row, found in drawn}
            torch.clear_autocast_cache()  # weights that were cast for the searches carry no gradient
            negative_log_likelihoods = self.negative_log_likelihoods(model, memory, list(samples.values()))
        owners = [row for row in gaps for _ in samples[row]]
        rewards = self.rewards([ids[row] for row in owners], [words for row in gaps for words in samples[row]])
        advantages = [reward - baselines[row] for reward, row in zip(rewards, owners, strict=True)]
        figures["sampled_reward"] = sum(rewards) / kept
        reinforce = (
            negative_log_likelihoods * torch.tensor(advantages).to(model.device, non_blocking=True)
        ).sum()  # eq. 15
        references = [batch.captions[row] for row in gaps]
        imitate = CrossEntropy(self.rules.max_words).total(model, batch.videos.select(gaps), references)
        return Loss((mix * imitate + (1 - mix) * reinforce) / kept, figures)  # eq. 18

    def negative_log_likelihoods(
        self, model: Captioner, memory: Memory, samples: Sequence[Sequence[Caption]]
    ) -> Tensor:
        """Minus each sample's log-probability under the very policy that drew it: no dropout, the same rules.

        Under any other, the baseline no longer cancels on average, and training lowers the reward.
        """
        read, target = teacher_words(samples, self.rules.max_words, model)
        logits = model(memory, read).float()
        mask = Mask(self.rules, model.special, logits.shape[-1], logits.device)
        masks = [mask.forbidden(read.ids[..., : end + 1]) for end in range(read.ids.shape[-1])]
        logits = logits.masked_fill(read.packed(torch.stack(masks, dim=2)), -torch.inf)
        words = cross_entropy(logits, target, reduction="none")
        by_caption = words.new_zeros(read.ids.shape).masked_scatter(read.to_device(read.real), words).sum(dim=-1)
        return by_caption.flatten()[read.to_device(read.lengths.flatten().nonzero()[:, 0])]
