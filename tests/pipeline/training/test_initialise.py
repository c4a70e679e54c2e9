import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from reelcap.data.errors import InputError
from reelcap.pipeline.features.importing import import_features
from reelcap.pipeline.model_folder.saved_model import SavedModel
from reelcap.pipeline.runs import stages
from reelcap.pipeline.storage.folders import HISTORY
from reelcap.pipeline.storage.sealed import read
from reelcap.pipeline.training.initialise import initialise
from tests.support.tiny_dataset import corpus_of

CPU = torch.device("cpu")


def first_model(settings, corpus, cache):
    """On two training videos, with five words between them."""
    corpus, captions = copy.copy(corpus), ["Clock ticks.", "a whale ticks"]
    corpus.clips = {
        "train": [replace(clip, captions=[c]) for clip, c in zip(corpus.clips["train"], captions, strict=False)]
    }
    beginning = initialise(settings, corpus, cache)
    return beginning.model, beginning.notes


def test_word_vectors_start_the_embeddings_and_their_coverage_is_told(tiny, tmp_path):
    (tmp_path / "vectors.txt").write_text("clock 3 4\nzebra 1 1\nticks -4 3\n")
    overrides = [f"words.vectors={tmp_path / 'vectors.txt'}", "sbat.word_width=2"]
    model, notes = first_model(tiny.settings(*overrides), tiny.corpus, tiny.cache)
    found = model.network.embedding.weight[model.tokenizer.encode("clock ticks")[:2]]
    torch.testing.assert_close(found, torch.tensor([[3.0, 4], [-4, 3]]) / 12.5**0.5)
    assert notes == ["vectors.txt has vectors for 2 of 4 words (50%)."]
    with pytest.raises(InputError, match=r"--set sbat\.word_width=2"):
        first_model(tiny.settings(overrides[0]), tiny.corpus, tiny.cache)


def test_a_category_is_the_mean_of_its_words_vectors_and_stays_so(tiny, tmp_path, monkeypatch):
    (tmp_path / "glove.txt").write_text("food 1 2 3\ndrink 3 2 1\nmusic 5 5 5\n")
    labelled = [
        replace(clip, category=["food/drink", "Music"][i % 2]) for i, clip in enumerate(tiny.corpus.clips["train"])
    ]
    monkeypatch.setitem(tiny.corpus.clips, "train", labelled)
    settings = tiny.settings("inputs.category=true", f"words.category_vectors={tmp_path / 'glove.txt'}")
    model = SavedModel.load(stages.train(settings, tiny.corpus, tiny.cache).folder, settings, tiny.cache, CPU)
    vectors = model.network.inputs.categories.weight
    assert [vectors[model.category(label)].tolist() for label in ("food/drink", "Music")] == [[2, 2, 2], [5, 5, 5]]


def test_fine_tuning_keeps_what_was_learnt_and_adds_the_new_words(tiny):
    folder = stages.train(tiny.settings(), tiny.corpus, tiny.cache).folder
    earlier = SavedModel.load(folder, tiny.settings(), tiny.cache, CPU)
    model, _ = first_model(tiny.settings(f"train.start_from={folder}"), tiny.corpus, tiny.cache)
    words, before = (one.tokenizer.labels(range(len(one.tokenizer))) for one in (model, earlier))
    assert words[: len(before)] == before and set(words) - set(before) == {"whale", "Aa"}  # the mark of a capital
    for name, value in earlier.network.state_dict().items():
        assert torch.equal(model.network.state_dict()[name][: len(value)], value)
    with pytest.raises(InputError, match=r"differs from this run's in sbat\.width"):
        first_model(tiny.settings(f"train.start_from={folder}", "sbat.width=32"), tiny.corpus, tiny.cache)


def test_a_dataset_too_small_for_its_settings_is_told(tiny):
    few = copy.copy(tiny.corpus)
    few.clips = {"train": [replace(tiny.corpus.clips["train"][0], captions=["Clock ticks.", "a whale ticks"])]}
    assert initialise(tiny.settings("words.min_count=2"), few, tiny.cache).unknown_share == 0.6  # all but "ticks"
    trained = stages.train(tiny.settings("train.epochs=2", "train.warmup_steps=40"), tiny.corpus, tiny.cache)
    (note,) = read(trained, HISTORY)["notes"]
    assert note.startswith("Training was only 8 updates")  # 16 captions, 4 a step


def test_another_import_of_the_same_width_may_be_fine_tuned_on_and_scored(tiny):
    def imported(width):
        features = tiny.cache / f"{width}-{len(list(tiny.cache.glob('*.npz')))}.npz"
        np.savez(features, **{f"clip{number:02}": np.full((1, width), number) for number in range(12)})
        import_features([features], "mine", [4], tiny.cache, overwrite=True)
        return corpus_of(settings, None, tiny.captions, tiny.cache)

    settings = tiny.settings("streams.motion=mine", "streams.sound=", "train.epochs=1")
    first = imported(3)
    earlier = stages.train(settings, first, tiny.cache)
    tuning = replace(settings, train=replace(settings.train, start_from=str(earlier.folder)))
    second = imported(3)
    assert first_model(tuning, second, tiny.cache)[0].card.streams == second.identities != first.identities
    wider = imported(5)
    with pytest.raises(InputError, match=r"in the width of mine \(3 there, 5 here\)"):
        first_model(tuning, wider, tiny.cache)
    with pytest.raises(InputError, match=r"mine has 5 numbers a step, and the model was trained on 3"):
        stages.predict(settings, wider, earlier, ["test"], tiny.cache)


@pytest.mark.parametrize("model", ["sbat", "tdam"])
def test_dropping_the_first_stream_leaves_the_second_its_own_weights(tiny, model):
    both = tiny.settings(f"model={model}", "train.epochs=1")
    folder = stages.train(both, tiny.corpus, tiny.cache).folder
    before = SavedModel.load(folder, both, tiny.cache, CPU).network.state_dict()
    sound_alone = copy.copy(tiny.corpus)
    motion, sound = tiny.corpus.manifests
    sound_alone.manifests = [sound]
    settings = tiny.settings(f"model={model}", "streams.motion=", f"train.start_from={folder}")
    beginning = initialise(settings, sound_alone, tiny.cache)
    assert beginning.notes[-1] == "The earlier model also read frame-difference, which this one does without."
    for name, value in beginning.model.network.state_dict().items():
        expected = before[name.replace("streams.0.", "streams.1.").replace("within.0.", "within.1.")]
        if name in ("inputs.mean", "inputs.scale", "project.weight"):
            expected = expected[..., motion.width :]
        assert torch.equal(value, expected), name


def test_a_captioner_whose_layers_cannot_be_told_apart_by_stream_keeps_all_its_streams(tiny, monkeypatch):
    monkeypatch.setattr("reelcap.models.sbat.network.PerStream", torch.nn.ModuleList)
    folder = stages.train(tiny.settings("train.epochs=1"), tiny.corpus, tiny.cache).folder
    motion_alone = copy.copy(tiny.corpus)
    motion_alone.manifests = tiny.corpus.manifests[:1]
    with pytest.raises(InputError, match=r"project_streams\.1\.weight has no place in this one"):
        initialise(tiny.settings("streams.sound=", f"train.start_from={folder}"), motion_alone, tiny.cache)
