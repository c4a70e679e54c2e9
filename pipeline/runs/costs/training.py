"""A trial of training and of the search: the run's own model and captions, on made-up features of the right shapes."""

import time
from collections.abc import Collection, Sequence
from itertools import cycle
from pathlib import Path
from statistics import fmean

import torch

from reelcap.data.text.words import scored_text
from reelcap.models.rules import Rules
from reelcap.models.search import beam_search
from reelcap.pipeline.captioning.backends.trained import searched_together
from reelcap.pipeline.devices.choice import choose_device
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.metrics.prepared import References
from reelcap.pipeline.runs.costs.networks import bare_beginning
from reelcap.pipeline.runs.costs.timing import TRIAL_SHARE, seconds_each
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.training.batches import Batch, Draw, draw_epoch
from reelcap.pipeline.training.feeding.bank import VideoBatch
from reelcap.pipeline.training.initialise import Beginning
from reelcap.pipeline.training.loop import Trainer
from reelcap.pipeline.training.losses import CheckForGaps, CrossEntropy, Objective

_DRAWS = 8
_MOST_CLIPS = 32
"""The most that one search of the trial takes."""


def try_training(settings: Settings, corpus: Corpus, stages: Collection[str], cache: Path) -> dict[str, float]:
    """The seconds that train, step2 and predict will take, for each that is among `stages`.

    The corpus needs its manifests' widths, and no stored features. The caller's random state is left alone.
    """
    seconds = {}
    with torch.random.fork_rng(devices=[]):
        start = time.perf_counter()
        beginning = bare_beginning(settings, corpus, cache)
        trial = _Trial(settings, corpus, beginning)
        starting = time.perf_counter() - start
        if "train" in stages:
            cross_entropy = CrossEntropy(beginning.model.card.max_words(settings))
            seconds["train"] = starting + trial.training(cross_entropy, settings.train.epochs)
        if "step2" in stages:
            gaps = CheckForGaps(settings.step2, trial.references(), beginning.model.tokenizer, trial.rules)
            seconds["step2"] = starting + trial.training(gaps, settings.step2.epochs)
        if "predict" in stages:
            clips = sum(len(corpus.clips[split]) for split in corpus.predicted_splits)
            most = searched_together(trial.network, settings.search.beam)
            seconds["predict"] = trial.searching(clips, settings.search.beam, most)
    return seconds


class _Trial:
    def __init__(self, settings: Settings, corpus: Corpus, beginning: Beginning) -> None:
        self._settings = settings
        self._corpus = corpus
        self._ids = [clip.id for clip in corpus.clips["train"]]
        self._draws = draw_epoch(beginning.captions, settings.train, settings.seed, 0)
        self.network = beginning.model.network.to(choose_device(settings.machine.device))
        # An untrained model may stop at once or never, so every caption is made as long as a usual one.
        card = beginning.model.card
        usual_length = fmean(len(caption) for video in beginning.captions for caption in video)
        words = min(round(usual_length) + 2, card.max_words(settings))
        self.rules = Rules(words, never_last=tuple(range(card.sizes.words)))

    def references(self) -> References:
        """The captions of the clips in the trial's batches, for step 2's rewards."""
        clips = (self._corpus.clips["train"][row] for draw in self._draws[:_DRAWS] for row, _ in draw)
        return References({clip.id: list(map(scored_text, clip.captions)) for clip in clips})

    def training(self, objective: Objective, epochs: int) -> float:
        """The seconds of a phase of so many epochs, with each epoch's validation."""
        if not epochs:
            return 0.0
        update_seconds = self._update_seconds(objective, updates=epochs * len(self._draws))
        videos_a_batch = len(self._draws[0])
        updating = update_seconds * sum(map(len, self._draws)) / videos_a_batch
        val_clips = len(self._corpus.clips["val"])
        # The validation loss takes a forward pass, which is about a third of an update.
        val_loss = update_seconds / 3 * val_clips / videos_a_batch
        val_captions = self.searching(epochs * val_clips, 1, min(val_clips, self.network.most_videos))
        return epochs * (updating + val_loss) + val_captions

    @torch.no_grad()
    def searching(self, clips: int, beam: int, most: int) -> float:
        """The seconds of a search for so many clips' captions, with at most `most` clips in a batch."""
        network = self.network.eval()
        size = max(1, min(clips, most, _MOST_CLIPS))
        videos = self._videos([self._ids[0]] * size)

        def search() -> None:
            beam_search(network, network.encode(videos.streams, videos.categories), self.rules, beam)

        return seconds_each(search, clips / size) * clips / size

    def _update_seconds(self, objective: Objective, updates: int) -> float:
        """The seconds of one update, in a phase that has so many."""
        trainer = Trainer(self.network, objective, self._settings.train, self._settings.machine.cuda_graphs)
        batches = cycle(map(self._batch, self._draws[:_DRAWS]))

        def update() -> None:
            trainer.update(next(batches), rate=0.0)
            trainer.read_losses()

        if trainer.replays_graphs:
            for _ in range(_DRAWS):  # so that no capture is timed
                update()
        elif updates >= 2 * TRIAL_SHARE:
            update()  # the first also makes the optimiser's state, and takes up to half as long again
        return seconds_each(update, updates)

    def _batch(self, draw: Draw) -> Batch:
        return Batch(self._videos([self._ids[row] for row, _ in draw]), [captions for _, captions in draw])

    def _videos(self, ids: Sequence[str]) -> VideoBatch:
        """Random features of the right shapes, for the clips with these ids."""
        device = self.network.device
        widths = [manifest.width for manifest in self._corpus.manifests]
        streams = [torch.rand(len(ids), self._settings.steps, width, device=device) for width in widths]
        return VideoBatch(list(ids), streams, torch.zeros(len(ids), dtype=torch.long, device=device))
