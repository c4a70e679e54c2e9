from types import SimpleNamespace

from pipeline.load_settings import load_settings
from pipeline.stages import train_stage


def test_the_epoch_to_keep_is_part_of_trainings_key(tmp_path):
    corpus = SimpleNamespace(digests={"train": "a", "val": "b"})
    best, last = (load_settings("best", f"train.keep_epoch={which}") for which in ("best", "last"))
    assert train_stage(best, corpus, tmp_path) != train_stage(last, corpus, tmp_path)
