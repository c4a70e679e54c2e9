"""From a batch of features to ranked captions, by a model's search settings."""

import math

import torch

from data.errors import InputError
from data.text.words import scored_text
from models.captioner import Explanation, Words
from models.rules import Rules
from models.search import Hypothesis, beam_search
from pipeline.captioning.finite import found_some
from pipeline.captioning.results import Candidate
from pipeline.captioning.saved_model import SavedModel
from pipeline.devices.memory import free_bytes, if_out_of_memory
from pipeline.feeding.bank import VideoBatch
from pipeline.settings.records import SearchSettings

SEARCH_BYTES = 4e9
"""Room for a search of a captioner's `most_videos`."""
MOST_TIMES = 8


def search_rules(model: SavedModel, search: SearchSettings, max_words: int) -> Rules:
    never_last = model.tokenizer.never_last if search.whole_endings else []
    return Rules(max_words, search.no_repeat, tuple(never_last))


def batch_size(model: SavedModel, search: SearchSettings) -> int:
    """Videos that make about eight captions in flight for each that the model can search at once. A GPU takes more."""
    device = model.network.device
    times = min(max(1, int(free_bytes(device) / SEARCH_BYTES)), MOST_TIMES) if device.type == "cuda" else 1
    return max(1, times * model.network.most_videos * 8 // max(8, search.beam))


@torch.no_grad()
@if_out_of_memory("Captioning", "lower search.beam")
def generate(model: SavedModel, videos: VideoBatch, search: SearchSettings, max_words: int) -> list[list[Candidate]]:
    """Each video's captions, best first. They do not depend on the other videos, so a batch too large is halved."""
    rows = range(len(videos.ids))
    try:
        return _generate(model, videos, search, max_words)
    except torch.OutOfMemoryError:
        if len(rows) == 1:
            raise
    halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    return [ranked for half in halves for ranked in generate(model, videos.select(half), search, max_words)]


def _generate(model: SavedModel, videos: VideoBatch, search: SearchSettings, max_words: int) -> list[list[Candidate]]:
    rules = search_rules(model, search, max_words)
    memory = model.network.encode(videos.streams, videos.categories)
    beams = found_some(beam_search(model.network, memory, rules, search.beam, search.length_penalty))
    ranked = [_candidates(model, beam, max_words) for beam in beams]
    if search.neighbours:
        if not model.neighbours:
            raise InputError("This model was saved without its training captions. Add --set search.neighbours=0.")
        texts = [[scored_text(candidate.text) for candidate in candidates] for candidates in ranked]
        agreements = model.neighbours.agreement(model.network.summary(videos.streams).cpu(), texts, search.neighbours)
        for candidates, agreement in zip(ranked, agreements, strict=True):
            candidates[:] = [c for _, c in sorted(zip(agreement, candidates, strict=True), key=lambda pair: -pair[0])]
    return ranked


def _candidates(model: SavedModel, beam: list[Hypothesis], max_words: int) -> list[Candidate]:
    """Of several spellings in ids of one text, the first is kept."""
    by_text: dict[str, Candidate] = {}
    for found in beam:
        ids = found.words
        at_limit = model.tokenizer.special.count_words(ids) >= max_words
        text, cut = model.network.finish(model.tokenizer.decode(ids), at_limit)
        by_text.setdefault(
            text, Candidate(model.tokenizer.labels(ids), math.exp(found.log_probability), text, ids, cut)
        )
    return list(by_text.values())


@torch.no_grad()
def explain(model: SavedModel, video: VideoBatch, caption: Candidate) -> Explanation | None:
    """What the model looked at for each of the caption's words, for a batch of one video; None if it cannot say."""
    read = torch.tensor([[[model.tokenizer.special.start, *caption.ids[:-1]]]], device=model.network.device)
    return model.network.explain(video.streams, video.categories, Words.unpadded(read))
