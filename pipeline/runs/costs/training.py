"""A trial of training and of the search: the run's own model and captions, on made-up features of the right shapes."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import torch

from reelcap.data.text.words import scored_text
from reelcap.models.captioner import Captioner
from reelcap.models.rules import Rules
from reelcap.models.search import beam_search
from reelcap.pipeline.captioning.backends.trained import searched_together
from reelcap.pipeline.devices.choice import choose_device
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.metrics.prepared import References
from reelcap.pipeline.runs.costs.timing import TRIAL_SHARE, seconds_each
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.training.batches import Batch, Draw, draw_epoch
from reelcap.pipeline.training.feeding.bank import VideoBatch
from reelcap.pipeline.training.initialise import Beginning, initialise
from reelcap.pipeline.training.loop import Trainer
from reelcap.pipeline.training.losses import CheckForGaps, CrossEntropy, Objective

_DRAWS = 8
_MOST_CLIPS = 32
"""In a search of the trial."""


@dataclass(frozen=True)
class TrainingTrial:
    seconds: dict[str, float]
    """By stage."""
    weights_bytes: int
    tokenizer_bytes: int
    summary_width: int
    caption_length: float
    """The mean, in the model's ids."""
    explains: bool


def try_training(settings: Settings, corpus: Corpus, stages: Collection[str], cache: Path) -> TrainingTrial:
    """The corpus needs its manifests' widths, and no stored features. The caller's random state is left alone."""
    bare = replace(settings, train=replace(settings.train, start_from=""))
    bare = replace(bare, words=replace(settings.words, vectors="", category_vectors=""))
    with torch.random.fork_rng(devices=[]):
        start = time.perf_counter()
        beginning = initialise(bare, corpus, cache)
        trial = _Trial(settings, corpus, beginning)
        starting = time.perf_counter() - start
        seconds = {}
        if "train" in stages:
            objective = CrossEntropy(beginning.model.card.max_words(settings))
            seconds["train"] = starting + trial.training(objective, settings.train.epochs)
        if "step2" in stages:
            objective2 = CheckForGaps(settings.step2, trial.references(), beginning.model.tokenizer, trial.rules)
            seconds["step 2"] = starting + trial.training(objective2, settings.step2.epochs)
        if "predict" in stages:
            clips = sum(len(corpus.clips[split]) for split in corpus.predicted_splits)
            most = searched_together(trial.network, settings.search.beam)
            seconds["predict"] = trial.searching(clips, settings.search.beam, most)
    with TemporaryDirectory() as folder:
        beginning.model.tokenizer.save(Path(folder))
        tokenizer_bytes = sum(path.stat().st_size for path in Path(folder).iterdir())
    return TrainingTrial(
        seconds,
        sum(weights.nbytes for weights in trial.network.saved_weights().values()),
        tokenizer_bytes,
        trial.summary_width(),
        trial.length,
        type(trial.network).explain is not Captioner.explain,
    )


class _Trial:
    def __init__(self, settings: Settings, corpus: Corpus, beginning: Beginning) -> None:
        self._settings, self._corpus, self._captions = settings, corpus, beginning.captions
        self.network = beginning.model.network.to(choose_device(settings.machine.device))
        self.length = fmean(len(caption) for video in self._captions for caption in video)
        self._draws = draw_epoch(self._captions, settings.train, settings.seed, 0)
        # An untrained model may stop at once or never, so every caption is made as long as a usual one.
        words = min(round(self.length) + 2, beginning.model.card.max_words(settings))
        self.rules = Rules(words, never_last=tuple(range(beginning.model.card.sizes.words)))
        self._ids = [clip.id for clip in corpus.clips["train"]]

    def references(self) -> References:
        clips = (self._corpus.clips["train"][row] for draw in self._draws[:_DRAWS] for row, _ in draw)
        return References({clip.id: list(map(scored_text, clip.captions)) for clip in clips})

    def training(self, objective: Objective, epochs: int) -> float:
        """With each epoch's validation."""
        trainer = Trainer(self.network, objective, self._settings.train, self._settings.machine.cuda_graphs)
        batches = cycle(map(self._batch, self._draws[:_DRAWS]))

        def update() -> None:
            trainer.update(next(batches), rate=0.0)
            trainer.read_losses()

        updates = epochs * len(self._draws)
        if trainer.replays_graphs:
            for _ in range(_DRAWS):  # so that no capture is timed
                update()
        elif updates >= 2 * TRIAL_SHARE:
            update()  # the first also makes the optimiser's state, and takes up to half as long again
        each = seconds_each(update, updates)
        updating = each * sum(map(len, self._draws)) / len(self._draws[0])
        validation = len(self._corpus.clips["val"])
        searching = self.searching(epochs * validation, 1, min(validation, self.network.most_videos))
        # Its loss takes a forward pass, which is about a third of an update.
        passes = validation / len(self._draws[0])
        return epochs * (updating + each * passes / 3) + searching

    @torch.no_grad()
    def searching(self, clips: int, beam: int, most: int) -> float:
        network, size = self.network.eval(), max(1, min(clips, most, _MOST_CLIPS))
        videos = self._videos([self._ids[0]] * size)

        def search() -> None:
            beam_search(network, network.encode(videos.streams, videos.categories), self.rules, beam)

        return seconds_each(search, clips / size) * clips / size

    @torch.no_grad()
    def summary_width(self) -> int:
        return self.network.summary(self._videos(self._ids[:1]).streams).shape[-1]

    def _batch(self, draw: Draw) -> Batch:
        return Batch(self._videos([self._ids[row] for row, _ in draw]), [captions for _, captions in draw])

    def _videos(self, ids: Sequence[str]) -> VideoBatch:
        device, steps = self.network.device, self._settings.steps
        streams = [torch.rand(len(ids), steps, one.width, device=device) for one in self._corpus.manifests]
        return VideoBatch(list(ids), streams, torch.zeros(len(ids), dtype=torch.long, device=device))
