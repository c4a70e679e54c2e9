from dataclasses import replace

import pytest
import torch

from data.errors import InputError
from pipeline import stages
from pipeline.saved_model import SavedModel
from pipeline.training.first_model import first_model

WORDS = {"a": [["clock", "ticks"]], "b": [["a", "whale", "ticks"]]}


def test_word_vectors_start_the_embeddings_and_their_coverage_is_told(tiny, tmp_path):
    (tmp_path / "vectors.txt").write_text("clock 3 4\nzebra 1 1\nticks -4 3\n")
    overrides = [f"words.vectors={tmp_path / 'vectors.txt'}", "sbat.word_width=2"]
    model, notes = first_model(tiny.settings(*overrides), tiny.corpus, WORDS, tiny.cache)
    found = model.network.embedding.weight[model.vocabulary.encode(["clock", "ticks"])]
    torch.testing.assert_close(found, torch.tensor([[3.0, 4], [-4, 3]]) / 12.5**0.5)
    assert notes == ["vectors.txt has vectors for 2 of 4 words (50%)."]
    with pytest.raises(InputError, match=r"--set sbat\.word_width=2"):
        first_model(tiny.settings(overrides[0]), tiny.corpus, WORDS, tiny.cache)


def test_a_category_is_the_mean_of_its_words_vectors_and_stays_so(tiny, tmp_path, monkeypatch):
    (tmp_path / "glove.txt").write_text("food 1 2 3\ndrink 3 2 1\nmusic 5 5 5\n")
    labelled = [
        replace(clip, category=["food/drink", "Music"][i % 2]) for i, clip in enumerate(tiny.corpus.clips["train"])
    ]
    monkeypatch.setitem(tiny.corpus.clips, "train", labelled)
    settings = tiny.settings("inputs.category=true", f"words.category_vectors={tmp_path / 'glove.txt'}")
    model = SavedModel.load(stages.train(settings, tiny.corpus, tiny.cache).folder, torch.device("cpu"))
    vectors = model.network.inputs.categories.weight
    assert [vectors[model.category(label)].tolist() for label in ("food/drink", "Music")] == [[2, 2, 2], [5, 5, 5]]


def test_fine_tuning_keeps_what_was_learnt_and_adds_the_new_words(tiny):
    folder = stages.train(tiny.settings(), tiny.corpus, tiny.cache).folder
    earlier = SavedModel.load(folder, torch.device("cpu"))
    model, _ = first_model(tiny.settings(f"train.start_from={folder}"), tiny.corpus, WORDS, tiny.cache)
    assert model.vocabulary.words == [*earlier.vocabulary.words, "whale"]
    for name, value in earlier.network.state_dict().items():
        assert torch.equal(model.network.state_dict()[name][: len(value)], value)
    with pytest.raises(InputError, match=r"differs from this run's in sbat\.width"):
        first_model(tiny.settings(f"train.start_from={folder}", "sbat.width=32"), tiny.corpus, WORDS, tiny.cache)
