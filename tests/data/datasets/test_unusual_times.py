"""Times and clip names that could be taken for something else."""

import json
from datetime import time

import openpyxl
import pytest

from reelcap.data.datasets.dataset import load_dataset
from reelcap.data.errors import InputError


def load(tmp_path, text, name="captions.csv", videos=()):
    (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text))
    for video in videos:
        (tmp_path / video).touch()
    return load_dataset([tmp_path / name], tmp_path if videos else None)


def spans(dataset):
    return [clip.span for clip in dataset.clips.values()]


@pytest.mark.parametrize(
    "header",
    ["time_start,time_end", "Start (mm:ss),End (mm:ss)", "t_start,t_end", "startOffset,endOffset", "onset,offset"],
)
def test_time_columns_go_by_many_names(tmp_path, header):
    assert spans(load(tmp_path, f"video,{header},caption\na,5E-01,0:03,a man")) == [(0.5, 3)]


@pytest.mark.parametrize("times", ["00:01-00:03", "(1, 3)", "1 --> 3", {"start": 1, "end": 3}, [[1, 3]]])
def test_one_field_may_hold_both_times(tmp_path, times):
    assert spans(load(tmp_path, [{"video": "a", "segment": times, "caption": "a man"}], "a.json")) == [(1, 3)]


@pytest.mark.parametrize("stamp", ["2024-05", "2024-05-01", "1,5", "1714"])
def test_other_time_stamps_are_no_spans(tmp_path, stamp):
    assert spans(load(tmp_path, [{"video": "a", "timestamp": stamp, "caption": "a man"}], "a.json")) == [None]


@pytest.mark.parametrize("header", ["from,to", "in,out", "start_frame,end_frame", "shotStart,shotEnd"])
def test_columns_that_may_be_times_and_are_not_read_are_named(tmp_path, header):
    (note,) = load(tmp_path, f"video,{header},caption\na,1,3,a man").notes
    assert header.partition(",")[0] in note and "cannot be used as times" in note


def test_frame_numbers_become_seconds(tmp_path):
    record = {"timestamps": [[50, 100]], "sentences": ["a man"], "fps": 25, "num_frames": 900}
    dataset = load(tmp_path, {"a": record}, "a.json")
    assert spans(dataset) == [(2, 4)] and "frame numbers" in dataset.notes[0]


def test_a_spreadsheets_minutes_that_may_be_seconds_are_refused(tmp_path):
    def saved(end):
        book = openpyxl.Workbook()
        for row in (["video", "start", "end", "caption"], ["a", time(0, 2), end, "a man"]):
            book.active.append(row)
        book.save(tmp_path / "a.xlsx")
        return load_dataset([tmp_path / "a.xlsx"], None)

    assert spans(saved(time(0, 2, 5))) == [(120, 125)]
    with pytest.raises(InputError, match="all whole minutes"):
        saved(time(0, 5))


@pytest.mark.parametrize(("numbers", "ending"), [((1, 2, 1), ""), ((1, 2, 3), ".mp4"), ((1, 2, 3), "")])
def test_a_clips_number_names_no_file(tmp_path, numbers, ending):
    rows = [f"video{video}{ending},{number},{number},9,a man" for video, number in zip((1, 1, 2), numbers, strict=True)]
    dataset = load(tmp_path, "\n".join(["video,clip,start,end,caption", *rows]), videos=["video1.mp4", "video2.mp4"])
    assert [clip.path.stem for clip in dataset.clips.values()] == ["video1", "video1", "video2"]
    assert spans(dataset) == [(number, 9) for number in numbers]


def test_times_in_a_name_mean_a_cut_file_only_for_its_one_span(tmp_path):
    text = "video,start,end,caption\ntrip_0_4,0,4,a man\ntrip_0_4,4,8,a dog\ncut_0_4,0,4,a cat"
    assert spans(load(tmp_path, text)) == [(0, 4), (4, 8), None]


def test_a_cue_loses_its_tags_and_nothing_else(tmp_path):
    (clip,) = load(tmp_path, "1\n00:00:01,000 --> 00:00:02,000\n<i>So</i> 1 < 2 and 3 > 2\n", "a.srt").clips.values()
    assert clip.captions == ("So 1 < 2 and 3 > 2",)


def test_another_caption_field_is_noticed_below_the_first_row(tmp_path):
    assert "not from caption_zh" in load(tmp_path, "video,caption,caption_zh\na,a man,\nb,a dog,一只狗在跑").notes[0]
