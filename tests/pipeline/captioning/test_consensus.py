import math

import pytest
import torch
from pycocoevalcap.cider.cider import Cider

from data.errors import InputError
from pipeline import stages
from pipeline.cache.files import CAPTIONS
from pipeline.cache.sealed import read
from pipeline.captioning.consensus import Neighbours

VIDEOS = {0: ["a dog runs fast", "the dog runs"], 1: ["a cat runs", "a cat sits"], 2: ["a man sits down"], 3: ["a dog"]}


def test_agreement_is_cider_against_the_nearest_videos_weighted_by_their_cosines(tmp_path):
    vectors = torch.tensor([[1.0, 0], [0, 1], [-1, 0], [0, -1]]) + 7
    Neighbours(vectors, [[c.split() for c in captions] for captions in VIDEOS.values()]).save(tmp_path / "file")
    _, ciders = Cider().compute_score(VIDEOS, {video: ["a dog runs"] for video in VIDEOS})
    nearer = 1 / (1 + math.exp((0.6 - 0.8) / 0.05))
    found = Neighbours.load(tmp_path / "file").agreement(torch.tensor([11.0, 10]), [["a", "dog", "runs"]], count=2)
    assert found == pytest.approx([nearer * ciders[0] + (1 - nearer) * ciders[1]], rel=1e-5)


def test_neighbours_find_the_right_caption_in_the_beam_of_an_undertrained_model(tiny):
    def endings(*overrides):
        settings = tiny.settings("train.keep_captions=true", "train.learning_rate=0", "words.max_words=1", *overrides)
        model = stages.train(settings, tiny.corpus, tiny.cache)
        captions = read(stages.predict(settings, tiny.corpus, model, ["test"], tiny.cache), CAPTIONS)
        return [entry["caption"] for entry in captions["test"].values()]

    silent, loud = endings("search.beam=20", "search.neighbours=2")
    assert (silent in ("in", "silence"), loud) == (True, "loudly")
    assert endings("search.beam=20") != [silent, loud]


def test_neighbours_without_kept_captions_are_refused_at_once(tiny):
    with pytest.raises(InputError, match=r"train\.keep_captions = true"):
        tiny.settings("search.neighbours=2")
