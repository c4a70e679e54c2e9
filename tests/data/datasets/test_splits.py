import json
from collections import Counter

import pytest

from reelcap.data.datasets.dataset import load_dataset


def write(path, header, rows):
    path.write_text("\n".join([header, *rows]), encoding="utf-8")
    return path


def captions_of(path, ids):
    return write(path, "video,caption", [f"{video},a man runs" for video in ids])


def splits(*files):
    return {clip.id: clip.split for clip in load_dataset(files, None).clips.values()}


def test_hashed_splits_are_near_80_10_10_and_adding_videos_moves_none(tmp_path):
    before = splits(captions_of(tmp_path / "a.csv", [f"clip{n}" for n in range(500)]))
    after = splits(captions_of(tmp_path / "b.csv", [f"clip{n}" for n in reversed(range(2000))]))
    assert before.items() <= after.items()
    assert Counter(after.values()) == pytest.approx({"train": 1600, "val": 200, "test": 200}, abs=45)


@pytest.mark.parametrize("prefix", "abcdefgh")
def test_three_videos_fill_three_splits(tmp_path, prefix):
    chosen = splits(captions_of(tmp_path / "a.csv", [f"{prefix}{n}" for n in range(3)]))
    assert sorted(chosen.values()) == ["test", "train", "val"]


def test_a_group_stays_together(tmp_path):
    chosen = splits(write(tmp_path / "a.csv", "video,caption,group", [f"c{n},a man,film{n % 30}" for n in range(300)]))
    assert all(chosen[f"c{n}"] == chosen[f"c{n % 30}"] for n in range(300))
    assert set(chosen.values()) == {"train", "val", "test"}


def test_validation_is_taken_from_train_when_only_train_and_test_are_given(tmp_path):
    train = captions_of(tmp_path / "train.csv", [f"a{n}" for n in range(50)])
    dataset = load_dataset([train, captions_of(tmp_path / "test.csv", ["b1", "b2"])], None)
    assert [clip.id for clip in dataset.split("test")] == ["b1", "b2"]
    assert {clip.id[0] for clip in dataset.split("val")} == {"a"}
    assert "taken from train" in dataset.notes[0]


def test_one_file_called_test_is_still_divided(tmp_path):
    assert set(splits(captions_of(tmp_path / "test.csv", "abcdef")).values()) == {"train", "val", "test"}


def test_split_lists_may_spell_ids_with_an_extension(tmp_path):
    lists = [write(tmp_path / "val.txt", "b.mp4", []), write(tmp_path / "test_list.csv", "video_id", ["c", "z"])]
    dataset = load_dataset([captions_of(tmp_path / "all.csv", "abc"), *lists], None)
    assert [clip.split for clip in dataset.clips.values()] == ["train", "val", "test"]
    assert dataset.notes == [
        "Listed without captions, and left out (1): z.",
        "Given no split, so put with their group or else in train (1): a.",
    ]


def test_msrvtt_in_two_files_has_its_standard_split_and_category_names(tmp_path):
    for name, numbers in {"train_val": range(7010), "test": range(7010, 10000)}.items():
        videos = [{"video_id": f"video{n}", "category": n % 2} for n in numbers]
        sentences = [{"video_id": f"video{n}", "caption": "a man"} for n in numbers]
        (tmp_path / f"{name}_videodatainfo.json").write_text(json.dumps({"videos": videos, "sentences": sentences}))
    (tmp_path / "category.txt").write_text("tv shows\t0\r\nfood/drink\t1")
    dataset = load_dataset(sorted(tmp_path.glob("*.json")), None)
    assert dataset.standard == "msrvtt"
    assert [dataset.clips[f"video{n}"].split for n in (6512, 6513, 7009, 7010)] == ["train", "val", "val", "test"]
    assert [dataset.clips[f"video{n}"].category for n in (0, 1)] == ["tv shows", "food/drink"]


def test_ones_own_video1_is_not_taken_for_msrvtt(tmp_path):
    dataset = load_dataset([captions_of(tmp_path / "a.csv", [f"video{n}" for n in range(60)])], None)
    assert (dataset.standard, dataset.split_origin) == (None, "a hash of each id")


def test_the_users_split_wins_over_the_standard_one(tmp_path):
    rows = [f"vid{n},a man,{['train', 'val', 'test'][n % 3]}" for n in range(1, 1971)]
    dataset = load_dataset([write(tmp_path / "a.csv", "video,caption,split", rows)], None)
    assert (dataset.standard, dataset.clips["vid2"].split) == (None, "test")


def test_msvds_clip_names_alone_give_the_published_lists(shared, tmp_path):
    lists = {name: (shared / f"msvd/{name}_split.txt").read_text().split() for name in ("train", "val", "test")}
    published = {video: name for name, videos in lists.items() for video in videos}
    path = write(tmp_path / "AllVideoDescriptions.txt", "# MSVD", [f"{video} a man runs" for video in published])
    assert splits(path) == published
    assert load_dataset([path], None).standard == "msvd"


def test_msvds_files_are_found_through_the_mapping_beside_the_captions(shared):
    dataset = load_dataset(sorted(shared.glob("msvd/sents_*")), shared / "msvd/YouTubeClips")
    assert Counter(clip.split for clip in dataset.clips.values() if clip.path) == {"train": 18, "val": 4, "test": 8}
    assert dataset.standard is None  # most of its videos are missing
