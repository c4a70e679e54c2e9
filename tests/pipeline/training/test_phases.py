"""The weights that a phase begins with compete with those that it makes."""

import pytest

from pipeline import stages
from pipeline.cache.files import HISTORY
from pipeline.cache.sealed import read
from pipeline.captioning.card import WEIGHTS
from pipeline.training import start


def weights(output):
    return (output.folder / WEIGHTS).read_bytes()


@pytest.mark.parametrize(("rate", "winner"), [(1, "step 1"), (1e-6, "step 2")])
def test_step_2_is_published_only_if_it_is_no_worse(tiny, rate, winner):
    settings = tiny.settings("model=tdam", "step2.epochs=1", "step2.threshold=3", f"step2.learning_rate={rate}")
    first = stages.train(settings, tiny.corpus, tiny.cache)
    second = stages.step2(settings, tiny.corpus, first, tiny.cache)
    *earlier, last = (history := read(second, HISTORY))["epochs"]
    before = max(epoch["val_cider"] for epoch in earlier)
    assert (last["val_cider"] < before) == (weights(second) == weights(first)) == (winner == "step 1")
    assert history["notes"] == [
        f"The weights are those of {winner}: greedy validation CIDEr was {before:.1f} before step 2, "
        f"and {last['val_cider']:.1f} at its best epoch."
    ]


@pytest.mark.parametrize(("enough_clips", "kept"), [(2, True), (3, False)])
def test_fine_tuning_that_ruins_a_model_keeps_it_if_there_are_clips_enough_to_tell(
    tiny, monkeypatch, enough_clips, kept
):
    monkeypatch.setattr(start, "FEW_VIDEOS", enough_clips)
    first = stages.train(tiny.settings("model=tdam"), tiny.corpus, tiny.cache)
    ruinous = tiny.settings("model=tdam", f"train.start_from={first.folder}", "train.epochs=1", "train.learning_rate=1")
    tuned = stages.train(ruinous, tiny.corpus, tiny.cache)
    assert (weights(tuned) == weights(first)) == kept
    assert ("those of the model that it began from" in read(tuned, HISTORY)["notes"][-1]) == kept
