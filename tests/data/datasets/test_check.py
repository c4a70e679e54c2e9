import json

import pytest
import typer
from typer.testing import CliRunner

from reelcap.data.datasets.check import check_dataset
from reelcap.data.datasets.dataset import load_dataset
from reelcap.data.errors import InputError
from reelcap.data.video.files import find_videos
from reelcap.flows.cli.commands.dataset import dataset as dataset_command


def lay_out(folder, rows, files):
    for name in files:
        (path := folder / "videos" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name, encoding="utf-8")
    (folder / "captions.csv").write_text("\n".join(["video,caption,split", *rows]), encoding="utf-8")
    return [folder / "captions.csv"], folder / "videos"


def test_videos_are_found_in_subfolders_and_through_links_without_hidden_files(tmp_path):
    _, videos = lay_out(tmp_path, [], ["a.MP4", "x/b.v2.avi", "x/c.mp4", "y/c.mp4", "._a.mp4", ".bin/d.mp4", "e.txt"])
    (videos / "x/loop").symlink_to(videos)
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/f.mkv").touch()
    (videos / "z").symlink_to(tmp_path / "elsewhere")
    assert list(find_videos(videos)) == ["a", "b.v2", "x/c.mp4", "y/c.mp4", "f"]


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="nowhere: not a folder"):
        find_videos(tmp_path / "nowhere")


def test_ids_match_files_however_they_are_written(tmp_path):
    files = {
        "007": "007.mp4",
        "a.avi": "deep/er/a.mp4",
        "x/c": "x/c.mp4",
        "C:\\data\\y\\c.mp4": "y/c.mp4",
        "d.mp4": "d.mp4",
        "d.avi": "d.avi",
        "e.mkv": "e.mkv",
        "caf\u00e9": "cafe\u0301.mp4",
        "7010": "video7010.mp4",
    }
    captions, videos = lay_out(tmp_path, [f"{video},a man,train" for video in files], [*files.values(), "e.mov"])
    dataset = load_dataset(captions, videos)
    assert [clip.path for clip in dataset.clips.values()] == [videos / name for name in files.values()]
    assert dataset.uncaptioned == [videos / "e.mov"]


def test_captions_without_a_video_and_the_reverse_are_warnings(tmp_path):
    rows = ["a,A man runs.,train", "a,a dog,train", "b,a cat,val", "c,a cat,test", "gone,a cat,test"]
    summary = check_dataset(load_dataset(*lay_out(tmp_path, rows, ["a.mp4", "b.mp4", "c.mp4", "extra.mp4"])))
    assert (summary.videos, summary.captions, summary.vocabulary) == (4, 5, 4)
    assert (summary.missing, summary.uncaptioned) == (["gone"], [str(tmp_path / "videos/extra.mp4")])
    assert "Captions without a video, left out (1): gone." in summary.warnings
    assert summary.errors == []


@pytest.mark.parametrize(
    ("more_rows", "more_files", "error"),
    [
        ([], ["old/a.avi"], "Two files with one id (1): a ("),
        (["a,a dog,test"], [], "The same video in two splits (1): a."),
        (["x/d,a dog,train", "y/d,a dog,test"], ["d.mp4"], "The same video in two splits (1): x/d (train) = y/d"),
    ],
)
def test_what_would_make_scores_wrong_is_an_error(tmp_path, more_rows, more_files, error):
    rows = ["a,a man,train", "b,a cat,val", "c,a cat,test", *more_rows]
    summary = check_dataset(load_dataset(*lay_out(tmp_path, rows, ["a.mp4", "b.mp4", "c.mp4", *more_files])))
    assert summary.errors[0].startswith(error)


def test_a_copy_within_a_standard_split_does_not_stop_a_run(tmp_path):
    rows = [f"vid{n},a man," for n in range(1, 1971)]
    dataset = load_dataset(*lay_out(tmp_path, rows, ["vid1.avi", "vid1201.avi", "vid1301.avi"]))
    summary = check_dataset(dataset, {dataset.clips[video].path: "same" for video in ("vid1", "vid1301")})
    assert summary.errors == []
    assert any("vid1 (train) = vid1301 (test)" in warning for warning in summary.warnings)


def test_an_empty_split_is_an_error_only_where_it_is_needed(tmp_path):
    dataset = load_dataset(*lay_out(tmp_path, ["a,a man,val", "b,a man,test"], ["b.mp4"]))
    train, val = check_dataset(dataset).errors
    assert train.startswith("The train split is empty.")
    assert val.startswith("The val split is empty: none of its videos")
    assert check_dataset(dataset, needs=["test"]).errors == []


def test_a_wrong_folder_shows_both_sides_names(tmp_path):
    [error] = check_dataset(load_dataset(*lay_out(tmp_path, ["a,a man,train"], ["other.mp4"]))).errors
    assert "(a)" in error
    assert "other.mp4" in error


@pytest.mark.parametrize("mangled", ["#NAME?", "1.23457E+15", "7", "2-Jan", "=-4wsuPCjDBc_5_15"])
def test_ids_that_a_spreadsheet_changed_are_named(tmp_path, mangled):
    dataset = load_dataset(*lay_out(tmp_path, ["a,a man,train", f"{mangled},a dog,train"], ["a.mp4", "007.mp4"]))
    [warning] = [warning for warning in check_dataset(dataset).warnings if warning.startswith("Ids that a spreadsheet")]
    assert f"(1): {mangled}" in warning
    assert dataset.clips[mangled].path is None


def test_captions_without_spaces_are_counted_in_characters(tmp_path):
    captions, _ = lay_out(tmp_path, ["a,一个男人正在厨房里做饭。,train"], [])
    assert check_dataset(load_dataset(captions, None)).longest_caption == 11


def test_a_limit_keeps_clips_with_files_from_every_split(tmp_path):
    rows = [f"c{n},a man,{'train' if n < 80 else 'val' if n < 90 else 'test'}" for n in range(100)]
    dataset = load_dataset(*lay_out(tmp_path, rows, [f"c{n}.mp4" for n in range(0, 100, 2)]), limit=10)
    assert [len(dataset.split(name)) for name in ("train", "val", "test")] == [8, 2, 2]
    assert all(clip.path for clip in dataset.clips.values())
    assert "Limited to 12 of 100 videos" in dataset.notes[0]


def test_the_command_counts_and_finds_a_copy_in_another_split(tmp_path):
    rows = ["a,a man,train", "b,a cat,val", "[red]c,a cat,test"]
    [captions], videos = lay_out(tmp_path, rows, ["a.mp4", "b.mp4", "[red]c.mp4"])
    (videos / "[red]c.mp4").write_bytes((videos / "a.mp4").read_bytes())
    (app := typer.Typer()).command()(dataset_command)
    arguments = ["--captions", str(captions), "--videos", str(videos), "--cache", str(tmp_path / "cache")]

    summary = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert (summary["videos"], summary["captions"], summary["splits"]) == (3, 3, {"train": 1, "val": 1, "test": 1})
    assert "a (train) = [red]c (test)" in summary["errors"][0]
    assert "a (train) = [red]c (test)" in CliRunner().invoke(app, arguments).stdout
