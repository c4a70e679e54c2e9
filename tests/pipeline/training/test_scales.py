import numpy as np
import pytest
import torch

from reelcap.pipeline.features.importing import import_features
from reelcap.pipeline.model_folder.saved_model import SavedModel
from reelcap.pipeline.runs import stages
from reelcap.pipeline.storage.folders import HISTORY
from reelcap.pipeline.storage.sealed import read
from tests.support.tiny_dataset import corpus_of

RAW = ("streams.motion=first", "streams.sound=second", "inputs.standardise=false", "train.epochs=1")


def import_streams(tiny, *sizes):
    """Every number is plus or minus its stream's size. In half of the clips the first stream is all zeros."""
    signs = np.random.default_rng(0).choice([-1, 1], (12, 4, 3))
    for name, size in zip(("first", "second"), sizes, strict=True):
        arrays = {f"clip{n:02}": size * signs[n] * (name == "second" or n % 2) for n in range(12)}
        np.savez(tiny.cache / "f.npz", **arrays)
        import_features([tiny.cache / "f.npz"], name, [4], tiny.cache)
    return corpus_of(tiny.settings(*RAW), None, tiny.captions, tiny.cache)


def scales_of(output, tiny):
    return SavedModel.load(output.folder, tiny.settings(*RAW), tiny.cache, torch.device("cpu")).network.inputs.scale


@pytest.mark.parametrize(
    ("sizes", "scales", "note"),
    [
        ((0.5, 25), (1, 0.02), "The features of second are multiplied by 0.02,"),
        ((0.001, 2), (2000, 1), "The features of first are multiplied by 2000,"),
        ((1, 9), (1, 1), ""),
    ],
)
def test_a_stream_of_another_size_is_rescaled_in_the_saved_model(tiny, sizes, scales, note):
    corpus = import_streams(tiny, *sizes)
    trained = stages.train(tiny.settings(*RAW), corpus, tiny.cache)
    assert scales_of(trained, tiny).tolist() == pytest.approx(np.repeat(scales, 3))
    assert [said[: len(note)] for said in read(trained, HISTORY)["notes"]] == [note] * bool(note)
    raw = stages.train_stage(tiny.settings(*RAW, "train.rescale_streams=false"), corpus, tiny.cache)
    assert (raw.folder == trained.folder) == (not note)  # so only a model that was swamped is trained again


def test_a_model_that_was_trained_on_raw_streams_keeps_their_scale_when_it_is_fine_tuned(tiny):
    corpus = import_streams(tiny, 1, 50)
    raw = stages.train(tiny.settings(*RAW, "train.rescale_streams=false"), corpus, tiny.cache)
    tuned = stages.train(tiny.settings(*RAW, f"train.start_from={raw.folder}"), corpus, tiny.cache)
    assert scales_of(raw, tiny).tolist() == scales_of(tuned, tiny).tolist() == [1] * 6
    assert "fine-tuning keeps the earlier run's scale" in read(tuned, HISTORY)["notes"][-1]
