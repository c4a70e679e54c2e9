"""The back end of a model that reads features: a search for its captions, and consensus among them."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from reelcap.data.errors import InputError
from reelcap.data.text.words import scored_text
from reelcap.models.captioner import Captioner, Explanation, Words
from reelcap.models.rules import Rules
from reelcap.models.search import Hypothesis, beam_search
from reelcap.pipeline.captioning.backends.backend import Backend, Candidate
from reelcap.pipeline.devices.choice import name_device
from reelcap.pipeline.devices.resources import free_bytes, if_out_of_memory
from reelcap.pipeline.features.live import DecodedClip
from reelcap.pipeline.model_folder.saved_model import SavedModel, require_finite
from reelcap.pipeline.settings.records import MOST_BEAMS, Settings

SEARCH_BYTES = 4e9
"""Room for a search of a captioner's `most_videos`."""
MOST_TIMES = 8


class TrainedBackend(Backend):
    most_candidates = MOST_BEAMS

    def __init__(self, model: SavedModel, settings: Settings) -> None:
        self.model, self._search = model, settings.search
        self.streams, self.categories = model.card.streams, model.card.categories
        self.can_explain = type(model.network).explain is not Captioner.explain
        self.fewest_clips = model.network.videos_together
        never_last = model.tokenizer.never_last if settings.search.whole_endings else []
        self._rules = Rules(model.card.max_words(settings), settings.search.no_repeat, tuple(never_last))
        name_device("Captioning", model.network.device, torch.float32)

    def most_clips(self, n_best: int) -> int:
        return searched_together(self.model.network, max(self._search.beam, n_best))

    @torch.no_grad()
    @if_out_of_memory("Captioning", "lower search.beam")
    def caption(self, clips: Sequence[DecodedClip], n_best: int) -> list[list[Candidate]]:
        """A clip's captions do not depend on the other clips, so a batch too large is halved."""
        try:
            return [ranked[:n_best] for ranked in self._ranked(clips, max(self._search.beam, n_best))]
        except torch.OutOfMemoryError:
            if len(clips) == 1:
                raise
        half = len(clips) // 2
        return self.caption(clips[:half], n_best) + self.caption(clips[half:], n_best)

    @torch.no_grad()
    def explain(self, clip: DecodedClip, caption: Candidate) -> Explanation | None:
        network, start = self.model.network, self.model.tokenizer.special.start
        read = torch.tensor([[[start, *caption.ids[:-1]]]], device=network.device)
        return network.explain(*self._inputs([clip]), Words.unpadded(read))

    def _ranked(self, clips: Sequence[DecodedClip], beam: int) -> list[list[Candidate]]:
        network, (streams, categories) = self.model.network, self._inputs(clips)
        memory = network.encode(streams, categories)
        beams = require_finite(beam_search(network, memory, self._rules, beam, self._search.length_penalty))
        ranked = list(map(self._candidates, beams))
        if not self._search.neighbours:
            return ranked
        if not self.model.neighbours:
            raise InputError("This model was saved without its training captions. Add --set search.neighbours=0.")
        texts = [[scored_text(candidate.text) for candidate in candidates] for candidates in ranked]
        agreements = self.model.neighbours.agreement(network.summary(streams).cpu(), texts, self._search.neighbours)
        return [
            [one for _, one in sorted(zip(agreement, candidates, strict=True), key=lambda pair: -pair[0])]
            for candidates, agreement in zip(ranked, agreements, strict=True)
        ]

    def _candidates(self, beam: list[Hypothesis]) -> list[Candidate]:
        """Of several spellings in ids of one text, the first is kept."""
        tokenizer, by_text = self.model.tokenizer, dict[str, Candidate]()
        for found in beam:
            ids = found.words
            at_limit = tokenizer.special.count_words(ids) >= self._rules.max_words
            text, cut = self.model.network.finish(tokenizer.decode(ids), at_limit)
            by_text.setdefault(text, Candidate(text, math.exp(found.log_probability), cut, ids, tokenizer.labels(ids)))
        return list(by_text.values())

    def _inputs(self, clips: Sequence[DecodedClip]) -> tuple[list[Tensor], Tensor]:
        """The streams and the categories, as `Captioner.encode` takes them."""
        self.model.require_widths([stream.shape[1] for stream in clips[0].features])
        device, by_stream = self.model.network.device, zip(*(clip.features for clip in clips), strict=True)
        streams = [torch.from_numpy(np.stack(stream)).to(device) for stream in by_stream]
        return streams, torch.tensor([self.model.category(clip.category) for clip in clips], device=device)


def searched_together(network: Captioner, beam: int) -> int:
    """As many clips as make about eight captions in flight for each that the model can search. A GPU takes more."""
    device = network.device
    times = min(max(1, int(free_bytes(device) / SEARCH_BYTES)), MOST_TIMES) if device.type == "cuda" else 1
    return max(1, times * network.most_videos * 8 // max(8, beam))
