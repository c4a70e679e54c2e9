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
"""The memory in which a search of a captioner's `most_videos` fits."""
MOST_SEARCHES_AT_ONCE = 8
"""How many times that a GPU is given at most."""
_USUAL_BEAM = 8
"""The widest beam for which a captioner's `most_videos` holds."""


class TrainedBackend(Backend):
    """Captions clips from their features, with a model that Reelcap has trained."""

    most_candidates = MOST_BEAMS

    def __init__(self, model: SavedModel, settings: Settings) -> None:
        self.model = model
        self._search = settings.search
        self.streams = model.card.streams
        self.categories = model.card.categories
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
        """Each clip's best captions. They do not depend on the other clips, so a batch too large is halved."""
        try:
            return [ranked[:n_best] for ranked in self._ranked(clips, max(self._search.beam, n_best))]
        except torch.OutOfMemoryError:
            if len(clips) == 1:
                raise
        half = len(clips) // 2
        return self.caption(clips[:half], n_best) + self.caption(clips[half:], n_best)

    @torch.no_grad()
    def explain(self, clip: DecodedClip, caption: Candidate) -> Explanation | None:
        """What the network attends to at each word of a caption that it wrote for the clip."""
        network = self.model.network
        start = self.model.tokenizer.special.start
        previous_ids = torch.tensor([[[start, *caption.ids[:-1]]]], device=network.device)
        return network.explain(*self._inputs([clip]), Words.unpadded(previous_ids))

    def _ranked(self, clips: Sequence[DecodedClip], beam: int) -> list[list[Candidate]]:
        """Each clip's captions from a beam search, best first: by consensus if that is on, and else as they came."""
        network = self.model.network
        streams, categories = self._inputs(clips)
        memory = network.encode(streams, categories)
        beams = require_finite(beam_search(network, memory, self._rules, beam, self._search.length_penalty))
        ranked = list(map(self._candidates, beams))
        if not self._search.neighbours:
            return ranked
        if not self.model.neighbours:
            raise InputError("This model was saved without its training captions. Add --set search.neighbours=0.")
        texts = [[scored_text(candidate.text) for candidate in candidates] for candidates in ranked]
        agreements = self.model.neighbours.agreement(network.summary(streams).cpu(), texts, self._search.neighbours)
        return [_by_agreement(*of_clip) for of_clip in zip(ranked, agreements, strict=True)]

    def _candidates(self, beam: list[Hypothesis]) -> list[Candidate]:
        """A beam's hypotheses as captions. Where several sequences of ids spell one text, the first is kept."""
        tokenizer = self.model.tokenizer
        by_text: dict[str, Candidate] = {}
        for hypothesis in beam:
            ids = hypothesis.words
            at_limit = tokenizer.special.count_words(ids) >= self._rules.max_words
            text, cut = self.model.network.finish(tokenizer.decode(ids), at_limit)
            probability = math.exp(hypothesis.log_probability)
            by_text.setdefault(text, Candidate(text, probability, cut, ids, tokenizer.labels(ids)))
        return list(by_text.values())

    def _inputs(self, clips: Sequence[DecodedClip]) -> tuple[list[Tensor], Tensor]:
        """The clips' streams and categories, as `Captioner.encode` takes them."""
        self.model.require_widths([stream.shape[1] for stream in clips[0].features])
        device = self.model.network.device
        by_stream = zip(*(clip.features for clip in clips), strict=True)
        streams = [torch.from_numpy(np.stack(stream)).to(device) for stream in by_stream]
        return streams, torch.tensor([self.model.category(clip.category) for clip in clips], device=device)


def searched_together(network: Captioner, beam: int) -> int:
    """How many clips one search takes: the captioner's `most_videos`, more on a large GPU, fewer with a wide beam."""
    searches = 1
    if network.device.type == "cuda":
        fitting = int(free_bytes(network.device) / SEARCH_BYTES)
        searches = min(max(1, fitting), MOST_SEARCHES_AT_ONCE)
    return max(1, searches * network.most_videos * _USUAL_BEAM // max(_USUAL_BEAM, beam))


def _by_agreement(candidates: list[Candidate], agreements: list[float]) -> list[Candidate]:
    """A clip's candidates, from the one that agrees most with similar training videos. Ties keep their order."""
    order = sorted(range(len(candidates)), key=lambda index: -agreements[index])
    return [candidates[index] for index in order]
