"""From a batch of features to ranked captions, by a model's search settings."""

import math
from dataclasses import dataclass

import torch

from data.errors import InputError
from data.text.words import detokenize
from models.captioner import START, Explanation
from models.search import Rules, beam_search
from pipeline.captioning.saved_model import SavedModel
from pipeline.features.bank import VideoBatch
from pipeline.settings.records import SearchSettings


@dataclass(frozen=True)
class Candidate:
    words: list[str]
    probability: float

    @property
    def text(self) -> str:
        return detokenize(self.words)


def search_rules(model: SavedModel, search: SearchSettings, max_words: int) -> Rules:
    never_last = model.vocabulary.encode(model.vocabulary.never_last) if search.whole_endings else []
    return Rules(max_words, search.no_repeat, tuple(never_last))


def batch_size(search: SearchSettings) -> int:
    """Videos that make about a thousand captions in flight."""
    return max(1, min(128, 1024 // search.beam))


@torch.no_grad()
def write(model: SavedModel, videos: VideoBatch, search: SearchSettings, max_words: int) -> list[list[Candidate]]:
    """Each video's captions, best first. They do not depend on the other videos of the batch."""
    rules, decode = search_rules(model, search, max_words), model.vocabulary.decode
    memory = model.network.encode(videos.streams, videos.categories)
    ranked = [
        [Candidate(decode(found.words), math.exp(found.log_probability)) for found in beam]
        for beam in beam_search(model.network, memory, rules, search.beam, search.length_penalty)
    ]
    if search.neighbours:
        if not model.neighbours:
            raise InputError("This model was saved without its training captions. Add --set search.neighbours=0.")
        for candidates, vector in zip(ranked, model.network.inputs(videos.streams).mean(dim=1), strict=True):
            agreement = model.neighbours.agreement(vector, [c.words for c in candidates], search.neighbours)
            candidates[:] = [c for _, c in sorted(zip(agreement, candidates, strict=True), key=lambda pair: -pair[0])]
    return ranked


@torch.no_grad()
def explain(model: SavedModel, video: VideoBatch, words: list[str]) -> Explanation:
    """What the model looked at for each of `words`, for a batch of one video."""
    read = torch.tensor([[[START, *model.vocabulary.encode(words[:-1])]]], device=video.categories.device)
    return model.network.explain(video.streams, video.categories, read)
