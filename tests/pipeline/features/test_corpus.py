import pytest

from reelcap.data.datasets.dataset import load_dataset
from reelcap.data.errors import InputError
from reelcap.pipeline.features.checked_dataset import checked_dataset
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.stored import Manifest


def test_a_split_with_no_readable_video_is_refused_whatever_share_may_fail(tiny):
    whole, failed = tiny.corpus.manifests[0], {"clip10": "empty", "clip11": "empty"}
    manifest = Manifest(whole.identity, whole.width, {v: key for v, key in whole.videos.items() if v not in failed})
    with pytest.raises(InputError, match="Every test video failed, such as clip10: empty"):
        Corpus(load_dataset([tiny.captions], tiny.videos), [manifest], failed, max_failed=1)


def test_scoring_a_dataset_without_splits_says_that_all_of_it_is_test(tmp_path):
    (tmp_path / "plain.csv").write_text("video,caption\n" + "".join(f"clip{n},a clock ticks\n" for n in range(30)))
    dataset = checked_dataset([tmp_path / "plain.csv"], None, tmp_path, for_training=False)
    assert len(dataset.split("test")) == 30
    assert ["no test split" in note for note in dataset.notes] == [True]
