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
    """The loss of the first phase (eq. 10)."""

    max_words: int
    smoothing: float = 0.0

    def __call__(self, model: Captioner, batch: Batch) -> Loss:
        return Loss(self.total(model, batch.videos, batch.captions) / sum(map(len, batch.captions)))

    def total(self, model: Captioner, videos: VideoBatch, captions: Sequence[Sequence[Caption]]) -> Tensor:
        """The cross-entropy of each video's captions, summed over all their words."""
        read, target = teacher_words(captions, self.max_words, model)
        logits = model(model.encode(videos.streams, videos.categories), read)
        return cross_entropy(logits.float(), target, reduction="sum", label_smoothing=self.smoothing)


@contextmanager
def without_dropout(model: Captioner) -> Iterator[None]:
    """Turn all dropout off for the block.

    Recurrent layers stay in training mode, at a rate of 0, since cuDNN gives them gradients only in that mode.
    """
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
        """BLEU-4 plus ROUGE-L of each caption against its video's references (eq. 11)."""
        texts = self._texts(captions)
        return (self.references.bleu4(videos, texts) + self.references.rouge_l(videos, texts)).tolist()

    def rewards(self, videos: Sequence[str], captions: Sequence[Caption]) -> list[float]:
        """Each caption's reward against its video's references."""
        if self.settings.reward == "cider":
            return self.references.cider(videos, self._texts(captions)).tolist()
        return self.mastery(videos, captions)

    def _texts(self, captions: Sequence[Caption]) -> list[str]:
        return [scored_text(self.tokenizer.decode(caption)) for caption in captions]

    def __call__(self, model: Captioner, batch: Batch) -> Loss:
        ids = batch.videos.ids
        with without_dropout(model):
            memory = model.encode(batch.videos.streams, batch.videos.categories)
            greedy = [beam[0].words for beam in require_finite(beam_search(model, memory, self.rules))]
        baselines = self.rewards(ids, greedy)
        gaps = [row for row, mastery in enumerate(self.mastery(ids, greedy)) if mastery < self.settings.threshold]
        references = [batch.captions[row] for row in gaps]
        kept = sum(map(len, references))
        figures = {"reward": sum(baselines) / len(ids), "skipped": 1 - kept / sum(map(len, batch.captions))}
        if not gaps:
            return Loss(None, figures)

        with without_dropout(model):
            rows = torch.tensor(gaps).to(model.device, non_blocking=True)
            memory = [part[rows] for part in memory]
            samples = self._samples(model, memory, list(map(len, references)), max(map(len, batch.captions)))
            torch.clear_autocast_cache()  # weights that were cast for the searches carry no gradient
            negative_log_likelihoods = self.negative_log_likelihoods(model, memory, samples)
        owners = [row for row, video in zip(gaps, samples, strict=True) for _ in video]
        rewards = self.rewards([ids[row] for row in owners], [caption for video in samples for caption in video])
        figures["sampled_reward"] = sum(rewards) / kept
        advantages = torch.tensor([reward - baselines[row] for reward, row in zip(rewards, owners, strict=True)])
        reinforce = (negative_log_likelihoods * advantages.to(model.device, non_blocking=True)).sum()  # eq. 15
        imitate = CrossEntropy(self.rules.max_words).total(model, batch.videos.select(gaps), references)
        mix = self.settings.cross_entropy_weight
        return Loss((mix * imitate + (1 - mix) * reinforce) / kept, figures)  # eq. 18

    def _samples(self, model: Captioner, memory: Memory, counts: Sequence[int], drawn: int) -> list[list[Caption]]:
        """Draw `drawn` captions from the model for each video, and keep as many as its entry in `counts`."""
        most_ids = model.special.most_ids(self.rules.max_words)
        random_numbers = torch.rand(len(counts), drawn, most_ids + 1, device=memory[0].device)
        videos = zip(sample(model, memory, self.rules, random_numbers), counts, strict=True)
        return [[hypothesis.words for hypothesis in hypotheses[:count]] for hypotheses, count in videos]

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
        by_word = cross_entropy(logits, target, reduction="none")
        by_caption = by_word.new_zeros(read.ids.shape).masked_scatter(read.to_device(read.real), by_word).sum(dim=-1)
        real_captions = read.lengths.flatten().nonzero()[:, 0]  # the others only fill a video's row
        return by_caption.flatten()[read.to_device(real_captions)]
