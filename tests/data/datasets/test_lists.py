"""Splits that come from lists and folders, and splits that have no captions."""

from reelcap.data.datasets.check import check_dataset
from reelcap.data.datasets.dataset import load_dataset


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return [folder / name for name in files if not name.endswith(".mp4")]


def splits(dataset):
    return {clip.id: clip.split for clip in dataset.clips.values()}


def test_lists_override_the_files_splits_and_add_no_sentences(tmp_path):
    given = {"a": "train", "b": "val", "c": "test", "d": "test"}
    files = {
        "all.csv": "video,caption,split\n" + "".join(f"{v},clip {v} {n},{s}\n" for v, s in given.items() for n in "xy"),
        "train_big.csv": "video_id\na\nc\n",
        "test_small.csv": "video_id,sentence\nd,clip d x\n",
    }
    dataset = load_dataset(write(tmp_path, files), None)
    assert splits(dataset) == given | {"c": "train"}
    assert dataset.clips["d"].captions == ("clip d x", "clip d y")
    assert any("override the caption files' own split of 1 clips: c" in note for note in dataset.notes)


def test_a_whole_standard_dataset_marked_train_gets_its_standard_split(tmp_path):
    text = "video,caption,split\n" + "".join(f"vid{n},a man,train\n" for n in range(1, 1971))
    summary = check_dataset(load_dataset(write(tmp_path, {"all.csv": text}), None))
    assert summary.splits == {"train": 1200, "val": 100, "test": 670}
    assert summary.warnings == ["All of MSVD is marked train, so it gets the standard split."]


def test_a_folders_name_is_its_split_and_its_files_names_are_its_own(tmp_path):
    names = ("train", "validation", "test")
    files = {f"{split}/metadata.csv": f"file_name,caption\n1.mp4,in {split}\n" for split in names}
    dataset = load_dataset(write(tmp_path, files | {f"{split}/1.mp4": split for split in names}), tmp_path)
    assert [(clip.split, clip.path.read_text(), *clip.captions) for clip in dataset.clips.values()] == [
        ("train", "train", "in train"),
        ("val", "validation", "in validation"),
        ("test", "test", "in test"),
    ]


def test_a_challenges_test_clips_stay_without_captions(tmp_path):
    files = {"all.csv": "video,caption,split\na1,a man,train\na2,a dog,val\n", "test.txt": "a3\na4\n"}
    dataset = load_dataset(write(tmp_path, files), None)
    assert [(clip.id, clip.captions) for clip in dataset.split("test")] == [("a3", ()), ("a4", ())]
    assert check_dataset(dataset).errors == []


def test_a_link_to_a_sibling_folder_does_not_double_its_videos(tmp_path):
    captions = write(tmp_path, {"all.csv": "video,caption\na,a man\n", "real/a.mp4": "a"})
    (tmp_path / "latest").symlink_to(tmp_path / "real")
    assert load_dataset(captions, tmp_path).clips["a"].path == tmp_path / "real/a.mp4"


def test_files_of_one_name_are_told_apart_by_their_folders(tmp_path):
    videos = {f"s{n}/video.mp4": str(n) for n in range(30)}
    text = "video,caption\n" + "".join(f"{name},{n}\n" for name, n in videos.items())
    clips = load_dataset(write(tmp_path, videos | {"all.csv": text}), tmp_path).clips.values()
    assert [clip.path.read_text() for clip in clips] == [clip.captions[0] for clip in clips] == list(videos.values())


def test_a_folder_of_pictures_is_refused_as_that(tmp_path):
    captions, _ = write(tmp_path, {"all.csv": "video,caption\na,a man\n", "frames/a/001.jpg": ""})
    [error] = check_dataset(load_dataset([captions], tmp_path / "frames")).errors
    assert "Folders of pictures cannot be read" in error
