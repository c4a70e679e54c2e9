"""The weights that a phase begins with compete with those that it makes."""

import pytest

from reelcap.pipeline.model_folder.card import NEIGHBOURS, WEIGHTS
from reelcap.pipeline.runs import stages
from reelcap.pipeline.storage.folders import HISTORY
from reelcap.pipeline.storage.sealed import read
from reelcap.pipeline.training import phases
from reelcap.pipeline.training.loop import Trainer
from tests.support.tiny_dataset import corpus_of


def weights(output):
    return (output.folder / WEIGHTS).read_bytes()


@pytest.mark.parametrize(
    ("rate", "outcome"), [(1, "lost, and the weights of step 1 are"), (1e-6, "tied, and the weights of step 1 are")]
)
def test_a_step_2_that_is_no_better_is_not_published_but_keeps_its_own_weights(tiny, monkeypatch, rate, outcome):
    changes = "model=tdam", "step2.epochs=1", "step2.threshold=3", f"step2.learning_rate={rate}"
    first = stages.train(tiny.settings(*changes), tiny.corpus, tiny.cache)
    better = stages.step2(tiny.settings(*changes), tiny.corpus, first, tiny.cache)
    *earlier, last = better.history
    before = max(epoch["val_cider"] for epoch in earlier)
    assert weights(better) == weights(first)
    assert read(better, HISTORY)["notes"] == [
        f"Step 2 {outcome} kept: greedy validation CIDEr was {before:.1f} before it, and {last['val_cider']:.1f} after."
    ]

    with monkeypatch.context() as changed:
        changed.delattr(Trainer, "update")
        own = stages.step2(tiny.settings(*changes, "step2.keep=own"), tiny.corpus, first, tiny.cache)
    own_weights = weights(own)
    stages.step2_stage(tiny.settings(*changes), tiny.corpus, first, tiny.cache).discard()
    afresh = stages.step2(tiny.settings(*changes, "step2.keep=own"), tiny.corpus, first, tiny.cache)
    assert own_weights == weights(afresh) != weights(first)


def test_a_step_2_that_is_better_is_published(tiny):
    settings = tiny.settings("model=tdam", "train.epochs=1", "step2.epochs=4", "step2.learning_rate=0.03")
    first = stages.train(settings, tiny.corpus, tiny.cache)
    second = stages.step2(settings, tiny.corpus, first, tiny.cache)
    assert weights(second) != weights(first)
    assert read(second, HISTORY)["notes"][-1].startswith("Step 2 won against step 1, and its weights are kept")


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
