"""From a batch of features to ranked captions, by a model's search settings."""

import math

import torch

from data.errors import InputError
from data.text.words import tokenize
from models.captioner import Explanation, Words
from models.search import Rules, beam_search
from pipeline.captioning.results import Candidate
from pipeline.captioning.saved_model import SavedModel
from pipeline.feeding.bank import VideoBatch
from pipeline.settings.records import SearchSettings


def search_rules(model: SavedModel, search: SearchSettings, max_words: int) -> Rules:
    never_last = model.tokenizer.never_last if search.whole_endings else []
    return Rules(max_words, search.no_repeat, tuple(never_last))


def batch_size(search: SearchSettings) -> int:
    """Videos that make about a thousand captions in flight."""
    return max(1, min(128, 1024 // search.beam))


@torch.no_grad()
def generate(model: SavedModel, videos: VideoBatch, search: SearchSettings, max_words: int) -> list[list[Candidate]]:
    """Each video's captions, best first. They do not depend on the other videos of the batch."""
    rules, tokenizer = search_rules(model, search, max_words), model.tokenizer
    memory = model.network.encode(videos.streams, videos.categories)
    ranked = [
        [
            Candidate(tokenizer.labels(h.words), math.exp(h.log_probability), tokenizer.decode(h.words), h.words)
            for h in beam
        ]
        for beam in beam_search(model.network, memory, rules, search.beam, search.length_penalty)
    ]
    if search.neighbours:
        if not model.neighbours:
            raise InputError("This model was saved without its training captions. Add --set search.neighbours=0.")
        for candidates, vector in zip(ranked, model.network.inputs(videos.streams).mean(dim=1).cpu(), strict=True):
            agreement = model.neighbours.agreement(vector, [tokenize(c.text) for c in candidates], search.neighbours)
            candidates[:] = [c for _, c in sorted(zip(agreement, candidates, strict=True), key=lambda pair: -pair[0])]
    return ranked


@torch.no_grad()
def explain(model: SavedModel, video: VideoBatch, caption: Candidate) -> Explanation | None:
    """What the model looked at for each of the caption's words, for a batch of one video; None if it cannot say."""
    read = torch.tensor([[[model.tokenizer.special.start, *caption.ids[:-1]]]], device=model.network.device)
    return model.network.explain(video.streams, video.categories, Words.unpadded(read))
