import itertools
import math
from collections import Counter
from dataclasses import replace

import pytest
import torch

from reelcap.models.rules import Rules
from reelcap.models.search import beam_search, sample
from reelcap.models.tdam.network import Tdam
from tests.support.models import (
    CONFIGS,
    END,
    ONE_MARK,
    SIZES,
    SPECIAL_IDS,
    START,
    UNKNOWN,
    logits_of,
    random_streams,
    tiny_model,
)

each_model = pytest.mark.parametrize("name", CONFIGS)


def log_probability(model, streams, words):
    scores = logits_of(model, streams, words).log_softmax(dim=-1)
    return sum(float(scores[t, word]) for t, word in enumerate([*words, END]))


def uncached_search(model, streams, beam, max_words):
    """Textbook beam search on one video, running the whole prefix again for every word."""
    hypotheses = [((), 0.0)]
    while not all(words and words[-1] == END for words, _ in hypotheses):
        grown = []
        for words, total in hypotheses:
            if words and words[-1] == END:
                grown.append((words, total))
                continue
            scores = logits_of(model, streams, words)[-1].log_softmax(dim=-1).tolist()
            allowed = [END] * bool(words) + list(range(4, len(scores))) * (len(words) < max_words)
            grown += [((*words, word), total + scores[word]) for word in allowed]
        hypotheses = sorted(grown, key=lambda pair: -pair[1])[:beam]
    return [(words[:-1], total) for words, total in hypotheses]


@each_model
@pytest.mark.parametrize("beam", [1, 4])
@torch.no_grad()
def test_batched_cached_search_equals_uncached_search(name, beam):
    model, streams = tiny_model(name, seed=3), random_streams(5)
    model.output.weight *= 4
    model.output.bias[END] += 1
    found = beam_search(model, model.encode(streams), Rules(6), beam)
    for video, hypotheses in enumerate(found):
        expected = uncached_search(model, [stream[video : video + 1] for stream in streams], beam, 6)
        assert [h.words for h in hypotheses] == [words for words, _ in expected]
        assert [h.log_probability for h in hypotheses] == pytest.approx([total for _, total in expected], abs=1e-4)


@each_model
@torch.no_grad()
def test_a_beam_wider_than_the_language_ranks_every_caption(name):
    model, streams = tiny_model(name, replace(SIZES, words=6)), random_streams(1)
    captions = [words for length in (1, 2, 3) for words in itertools.product((4, 5), repeat=length)]
    captions.sort(key=lambda words: -log_probability(model, streams, words) / (len(words) + 1))
    found = beam_search(model, model.encode(streams), Rules(3), beam=30, length_penalty=1)[0]
    assert [hypothesis.words for hypothesis in found] == captions


@torch.no_grad()
def test_rules_stop_repeats_and_dangling_endings():
    model, streams = tiny_model("sbat"), random_streams(3)
    model.output.bias[[4, UNKNOWN]] += 20
    memory = model.encode(streams)
    assert beam_search(model, memory, Rules(6))[0][0].words == (4,) * 6
    for hypothesis in itertools.chain(*beam_search(model, memory, Rules(6, no_repeat=2, never_last=(4,)), beam=3)):
        pairs = list(itertools.pairwise(hypothesis.words))
        assert len(set(pairs)) == len(pairs)
        assert 4 in hypothesis.words
        assert hypothesis.words[-1] != 4


@each_model
@torch.no_grad()
def test_samples_follow_the_models_distribution(name):
    model, streams = tiny_model(name, replace(SIZES, words=7)), random_streams(1)
    model.output.bias[4] += 1
    draws = torch.rand(1, 4000, 2, generator=torch.Generator().manual_seed(0))
    drawn = sample(model, model.encode(streams), Rules(1), draws)[0]
    counts, expected = Counter(h.words for h in drawn), logits_of(model, streams, [])[0, 4:].softmax(dim=-1)
    assert [counts[word,] / 4000 for word in (4, 5, 6)] == pytest.approx(expected.tolist(), abs=0.03)
    assert math.isclose(drawn[0].log_probability, log_probability(model, streams, drawn[0].words), abs_tol=1e-4)


@each_model
@torch.no_grad()
def test_one_id_may_be_start_end_and_padding(name):
    """With the end mark embedded as the start mark is, the two numberings are the same model."""
    usual, one_mark = (tiny_model(name, seed=3, special=special) for special in (SPECIAL_IDS, ONE_MARK))
    for model in (usual, one_mark):
        model.embedding.weight[END] = model.embedding.weight[START]
    memory, rules = usual.encode(random_streams(5)), Rules(3, no_repeat=1, never_last=(4,))
    expected = beam_search(usual, memory, rules, beam=120)
    assert len({len(hypothesis.words) for beam in expected for hypothesis in beam}) > 1
    assert beam_search(one_mark, memory, rules, beam=120) == expected
    draws = torch.rand(5, 8, 4, generator=torch.Generator().manual_seed(0))
    assert sample(one_mark, memory, rules, draws) == sample(usual, memory, rules, draws)


@torch.no_grad()
def test_a_model_may_keep_its_state_in_a_form_of_its_own():
    class Nested(Tdam):
        def next_word(self, memory, state, words):
            logits, parts = super().next_word(
                memory, state and [part.transpose(0, 1) for part in state["parts"]], words
            )
            return logits, {"parts": [part.transpose(0, 1) for part in parts]}

        def reorder(self, state, videos, parents):
            return {"parts": [part[parents.T, videos] for part in state["parts"]]}

    plain, nested = tiny_model("tdam", seed=3), tiny_model("tdam", seed=3)
    nested.__class__ = Nested
    memory = plain.encode(random_streams(5))
    assert beam_search(nested, memory, Rules(6), beam=4) == beam_search(plain, memory, Rules(6), beam=4)
