import json
import math

import pytest
import torch
from pycocoevalcap.cider.cider import Cider
from safetensors.torch import save_file

from data.errors import InputError
from data.text.words import scored_text
from pipeline import stages
from pipeline.cache.files import CAPTIONS
from pipeline.cache.sealed import read
from pipeline.captioning.consensus import Neighbours
from pipeline.metrics.grams import GramIndex

VIDEOS = {0: ["a dog runs fast", "the dog runs"], 1: ["a cat runs", "a cat sits"], 2: ["a man sits down"], 3: ["a dog"]}


@pytest.mark.parametrize("indexed", [True, False], ids=["format 3", "format 1"])
def test_agreement_is_cider_against_the_nearest_videos_weighted_by_their_cosines(tmp_path, monkeypatch, indexed):
    vectors = torch.tensor([[1.0, 0], [0, 1], [-1, 0], [0, -1]]) + 7
    if indexed:
        Neighbours(vectors, GramIndex.of(list(VIDEOS.values()))).save(tmp_path / "file")
        monkeypatch.delattr(GramIndex, "of")  # nothing is left to prepare
    else:
        text = json.dumps([[c.split() for c in captions] for captions in VIDEOS.values()]).encode()
        save_file({"vectors": vectors, "captions": torch.tensor(list(text), dtype=torch.uint8)}, tmp_path / "file")
    _, ciders = Cider().compute_score(VIDEOS, {video: ["a dog runs"] for video in VIDEOS})
    nearer = 1 / (1 + math.exp((0.6 - 0.8) / 0.05))
    asked = torch.tensor([[11.0, 10], [0, 7]]), [["a dog runs", "zebra"], ["a dog runs"]]
    first, second = Neighbours.load(tmp_path / "file").agreement(*asked, count=2)
    assert first == pytest.approx([nearer * ciders[0] + (1 - nearer) * ciders[1], 0], rel=1e-5)
    assert second == pytest.approx([ciders[2]], abs=1e-6)


def test_neighbours_find_the_right_caption_in_the_beam_of_an_undertrained_model(tiny):
    def endings(*overrides):
        settings = tiny.settings("train.keep_captions=true", "train.learning_rate=0", "words.max_words=1", *overrides)
        model = stages.train(settings, tiny.corpus, tiny.cache)
        captions = read(stages.predict(settings, tiny.corpus, model, ["test"], tiny.cache), CAPTIONS)
        return [scored_text(entry["caption"]) for entry in captions["test"].values()]

    silent, loud = endings("search.beam=20", "search.neighbours=2")
    assert (silent in ("in", "silence"), loud) == (True, "loudly")
    assert endings("search.beam=20") != [silent, loud]


def test_neighbours_without_kept_captions_are_refused_at_once(tiny):
    with pytest.raises(InputError, match=r"train\.keep_captions = true"):
        tiny.settings("search.neighbours=2")
