"""A model's figures on the validation split while it is trained, and the greedy captions that they come from."""

from collections.abc import Iterable, Sequence

import torch

from reelcap.data.datasets.dataset import Clip
from reelcap.data.text.words import scored_text
from reelcap.models.captioner import Captioner
from reelcap.models.rules import Rules
from reelcap.models.search import beam_search
from reelcap.pipeline.devices.choice import training_dtype
from reelcap.pipeline.metrics.prepared import References
from reelcap.pipeline.model_folder.saved_model import SavedModel, require_finite
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.training.batches import Draw, load_batches
from reelcap.pipeline.training.feeding.bank import FeatureBank
from reelcap.pipeline.training.losses import CrossEntropy

LOSS_CAPTIONS = 4
"""How many captions of each validation clip the validation loss takes."""


class Validation:
    """Measures a model, with the weights that it has at the time. `bank` holds the features of `clips`."""

    def __init__(self, model: SavedModel, clips: Sequence[Clip], bank: FeatureBank, settings: Settings) -> None:
        self.bank = bank
        self._model = model
        self._clips = clips
        self._train = settings.train
        self._max_words = model.card.max_words(settings)
        self._references = References(scored_captions(clips))

    def __call__(self, _: Captioner) -> dict[str, float]:
        """An epoch's figures, as the training loop asks for them."""
        return {"val_loss": self.loss(), "val_cider": self.cider()}

    def cider(self) -> float:
        """The CIDEr of its greedy captions, times 100."""
        captions = greedy_captions(self._model, self._max_words, self.bank, range(len(self.bank.ids)))
        return 100 * float(self._references.cider(list(captions), list(captions.values())).mean())

    @torch.no_grad()
    def loss(self) -> float:
        """The first phase's loss on a few captions of each clip, in batches of training's size."""
        encode = self._model.tokenizer.encode
        rows: Draw = [(row, list(map(encode, clip.captions[:LOSS_CAPTIONS]))) for row, clip in enumerate(self._clips)]
        size = max(1, self._train.batch_size // LOSS_CAPTIONS)
        batches = load_batches(self.bank, [rows[first : first + size] for first in range(0, len(rows), size)])
        objective = CrossEntropy(self._max_words, self._train.label_smoothing)
        dtype = training_dtype(self._train.precision, self.bank.device)
        with torch.autocast(self.bank.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            totals = [objective.total(self._model.network, batch.videos, batch.captions) for batch in batches]
            total = torch.stack(totals).sum()
        return float(total) / sum(len(captions) for _, captions in rows)


def scored_captions(clips: Iterable[Clip]) -> dict[str, list[str]]:
    """Each clip's captions by its id, split into words as the metrics do it, whatever the model's tokenizer."""
    return {clip.id: list(map(scored_text, clip.captions)) for clip in clips}


@torch.no_grad()
def greedy_captions(model: SavedModel, max_words: int, bank: FeatureBank, rows: Sequence[int]) -> dict[str, str]:
    """The model's greedy caption for some rows of a bank, by the clip's id, split into words as the metrics do it."""
    network = model.network
    rules = Rules(max_words)
    size = network.most_videos
    captions = {}
    for videos in bank.serve([rows[first : first + size] for first in range(0, len(rows), size)]):
        beams = beam_search(network, network.encode(videos.streams, videos.categories), rules)
        for video, (best, *_) in zip(videos.ids, require_finite(beams), strict=True):
            captions[video] = scored_text(model.tokenizer.decode(best.words))
    return captions
