from types import SimpleNamespace

from reelcap.pipeline.runs.stages import train_stage
from reelcap.pipeline.settings.loading import load_settings


def test_the_epoch_to_keep_is_part_of_trainings_key(tmp_path):
    corpus = SimpleNamespace(digests={"train": "a", "val": "b"})
    best, last = (load_settings("best", f"train.keep_epoch={which}") for which in ("best", "last"))
    assert train_stage(best, corpus, tmp_path) != train_stage(last, corpus, tmp_path)
