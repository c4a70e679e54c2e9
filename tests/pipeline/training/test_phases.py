"""The weights that a phase begins with compete with those that it makes."""

import pytest

from pipeline import stages
from pipeline.cache.folders import HISTORY
from pipeline.cache.sealed import read
from pipeline.model_folder.card import NEIGHBOURS, WEIGHTS
from pipeline.training import phases
from pipeline.training.loop import Trainer
from tests.support.tiny_dataset import corpus_of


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
    (note,) = history["notes"]
    assert note.startswith(
        "Step 2 won against step 1," if winner == "step 2" else "Step 2 lost, and the weights of step 1"
    )
    assert note.endswith(f"CIDEr was {before:.1f} before it, and {last['val_cider']:.1f} after.")


@pytest.mark.parametrize(("enough_clips", "kept"), [(2, True), (3, False)])
def test_fine_tuning_that_ruins_a_model_keeps_it_if_there_are_clips_enough_to_tell(
    tiny, monkeypatch, enough_clips, kept
):
    monkeypatch.setattr(phases, "FEW_VIDEOS", enough_clips)
    first = stages.train(tiny.settings("model=tdam"), tiny.corpus, tiny.cache)
    ruinous = tiny.settings("model=tdam", f"train.start_from={first.folder}", "train.epochs=1", "train.learning_rate=1")
    tuned = stages.train(ruinous, tiny.corpus, tiny.cache)
    assert (weights(tuned) == weights(first)) == kept
    assert read(tuned, HISTORY)["notes"][-1].startswith(
        "Step 1 lost" if kept else "Fine-tuning may have made the model worse"
    )


def test_turning_consensus_on_or_off_trains_nothing_again(tiny, monkeypatch):
    def both_phases(neighbours):
        settings = tiny.settings("train.epochs=2", "step2.epochs=1", f"search.neighbours={neighbours}")
        return stages.step2(settings, tiny.corpus, stages.train(settings, tiny.corpus, tiny.cache), tiny.cache)

    without = both_phases(0)
    monkeypatch.delattr(Trainer, "update")
    with_table = both_phases(2)
    assert weights(with_table) == weights(without)
    assert [(one.folder / NEIGHBOURS).exists() for one in (without, with_table)] == [False, True]


@pytest.mark.parametrize(("epochs", "told"), [(1, False), (40, True)])
def test_a_model_that_has_its_captions_by_heart_says_so(tiny, epochs, told):
    rows = [f"clip{n:02},we saw guest{n} at the gate,{split}" for n, split in enumerate(["train"] * 8 + ["val"] * 4)]
    (captions := tiny.cache / "guests.csv").write_text("\n".join(["video,caption,split", *rows]))
    settings = tiny.settings(f"train.epochs={epochs}", "train.keep_epoch=last", "train.batch_size=16")
    notes = read(stages.train(settings, corpus_of(settings, tiny.videos, captions, tiny.cache), tiny.cache), HISTORY)[
        "notes"
    ]
    assert any("of 8 training clips that were tried" in note for note in notes) == told
