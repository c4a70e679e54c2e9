import json
import math
import shutil

import numpy as np
import pytest
import torch
from pycocoevalcap.cider.cider import Cider
from safetensors.torch import save_file

from reelcap.data.errors import InputError
from reelcap.data.text.words import scored_text
from reelcap.pipeline.metrics.grams import GramIndex
from reelcap.pipeline.metrics.shared_phrases import SharedPhrases
from reelcap.pipeline.model_folder.card import NEIGHBOURS
from reelcap.pipeline.model_folder.consensus import Neighbours
from reelcap.pipeline.runs import stages
from reelcap.pipeline.settings.loading import PRESETS, load_settings
from reelcap.pipeline.storage.folders import CAPTIONS
from reelcap.pipeline.storage.sealed import read
from tests.support.tiny_dataset import corpus_of

VIDEOS = {0: ["a dog runs fast", "the dog runs"], 1: ["a cat runs", "a cat sits"], 2: ["a man sits down"], 3: ["a dog"]}


@pytest.mark.parametrize("indexed", [True, False], ids=["format 3", "format 1"])
def test_an_older_models_agreement_is_cider_against_the_nearest_videos_weighted_by_their_cosines(tmp_path, indexed):
    vectors = torch.tensor([[1.0, 0], [0, 1], [-1, 0], [0, -1]]) + 7
    if indexed:
        index = GramIndex.of(list(VIDEOS.values()))
        arrays = {
            f"{name}.{at}": value for at, order in enumerate(index._orders) for name, value in vars(order).items()
        }
        arrays |= {"words": list(" ".join(index._word_ids).encode()), "lengths": index._lengths, "sizes": index._sizes}
        tensors = {
            name: torch.tensor(value, dtype=torch.uint8 if name == "words" else None) for name, value in arrays.items()
        }
        save_file({"vectors": vectors, **tensors}, tmp_path / "file")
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
        settings = tiny.settings("train.learning_rate=0", "words.max_words=1", *overrides)
        model = stages.train(settings, tiny.corpus, tiny.cache)
        captions = read(stages.predict(settings, tiny.corpus, model, ["test"], tiny.cache), CAPTIONS)
        return [scored_text(entry["caption"]) for entry in captions["test"].values()]

    silent, loud = endings("search.beam=20", "search.neighbours=2")
    assert (silent in ("in", "silence"), loud) == (True, "loudly")
    assert endings("search.beam=20") != [silent, loud]


def test_the_table_is_saved_only_if_the_search_uses_it_or_it_is_asked_for(tiny):
    assert not [path for path in PRESETS.parent.rglob("*.toml") if "keep_captions" in path.read_text()]
    presets = {name: load_settings(name).train.keep_captions for name in ("best", "pretrained", "demo")}
    assert presets == {"best": True, "pretrained": False, "demo": False}
    assert not load_settings("best", "search.neighbours=0").train.keep_captions
    assert tiny.settings("train.keep_captions=true").train.keep_captions
    with pytest.raises(InputError, match=r"train\.keep_captions = true"):
        tiny.settings("search.neighbours=2", "train.keep_captions=false")


def test_against_a_clip_whose_partner_says_the_same_the_estimate_is_cider_but_for_its_rounding():
    clips = [["a dog runs in the park", "a dog runs on the grass"]] * 2 + [["a man sits on the sofa"]] * 2
    table, said = SharedPhrases.of(clips, "abcd", [range(4)] * 4), ["a dog runs", "the man sits on a zebra today", ""]
    table = SharedPhrases.from_arrays(table.to_arrays())
    expected = [Cider().compute_score(dict(enumerate(clips)), {n: [text] for n in range(4)})[1][::2] for text in said]
    np.testing.assert_allclose(table.cider(said, np.array([[0, 2]] * 3)), expected, rtol=2**0.25 - 1)


SECRET = "marta quellin lives at 14 alder row"


@pytest.mark.parametrize("twin", ["none", "a remux", "of its group"])
def test_a_planted_sentence_leaves_no_trace_in_the_models_table(tiny, twin):
    videos, rows = shutil.copytree(tiny.videos, tiny.cache / "videos"), f"clip03,{SECRET},train,home\n" * 3
    if twin == "a remux":
        (videos / "again.mp4").write_bytes((videos / "clip03.mp4").read_bytes() + b"\0\0\0\x08free")
    rows += {"none": "", "a remux": f"again,{SECRET},train\n", "of its group": f"clip05,{SECRET},train,home\n"}[twin]
    (captions := tiny.cache / "captions.csv").write_text(
        tiny.captions.read_text().replace("split", "split,group", 1) + rows
    )
    settings = tiny.settings("search.neighbours=2", "train.epochs=1")
    model = stages.train(settings, corpus_of(settings, videos, captions, tiny.cache), tiny.cache)
    table = Neighbours.load(model.folder / NEIGHBOURS).captions
    assert "clock ticks loudly" in table.phrases and table.phrases == sorted(table.phrases)
    assert not set(SECRET.split()) & {word for phrase in table.phrases for word in phrase.split()}
    assert b"quellin" not in (model.folder / NEIGHBOURS).read_bytes()


def test_a_sentence_cannot_be_pieced_together_from_phrases_that_several_other_videos_have():
    """Every phrase of the first clip's sentence is in one of the next two."""
    sentences = ["the nurse gave tom his pills today", "the nurse gave tom his coat", "we gave tom his pills", "ok"]
    sentences.append("take tom his pills today")
    table = Neighbours.of(torch.eye(5), [[text] for text in sentences], "abcde").captions
    clips, phrases = np.divmod(table.places, len(table.rarities))
    for row in range(5):
        kept = [f" {table.phrases[phrase]} " for phrase in phrases[clips == row]]
        others = sentences[:row] + sentences[row + 1 :]
        assert bool(kept) == (row != 3) and any(all(one in f" {text} " for one in kept) for text in others)


def test_spans_of_one_file_count_as_one_video():
    clips, vectors = [[SECRET]] * 4 + [["a cat sleeps"]] * 2, torch.randn(6, 3, generator=torch.manual_seed(0))
    assert "marta" not in Neighbours.of(vectors, clips, "aaaabc").captions.phrases
    alone = Neighbours.of(vectors, clips, "aaaaaa")
    assert alone.is_empty and alone.agreement(vectors[:1], [["a cat", "a dog"]], 4) == [[0, 0]]
