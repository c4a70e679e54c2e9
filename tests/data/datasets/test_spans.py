import json
import math

import pytest

from reelcap.data.datasets.check import check_dataset
from reelcap.data.datasets.dataset import fit_spans, load_dataset
from reelcap.data.errors import InputError
from reelcap.data.settings import DataSettings

ONE, TWO = "a door opens", "she sits down"
FORMS = {
    "seconds.csv": f"video,start,end,caption\nfilm,0.5,4,{ONE}\nfilm,3,62.25,{TWO}\n",
    "commas.csv": f"Video;Start time;End time;Caption\nfilm;0,5;00:04;{ONE}\nfilm;0:00:03;1:02,25;{TWO}\n",
    "milliseconds.csv": f"video,start_ms,end_ms,caption\nfilm,500,4000,{ONE}\nfilm,3000,62250,{TWO}\n",
    "lists.csv": "videoID,timestamp,caption\n"
    f"""film,"[['0:00:00.500', '0:00:04.000'], ['0:00:03.000', '0:01:02.250']]","{[ONE, TWO]}"\n""",
    "prefix.txt": f"film 0.5 4.0##{ONE}\nfilm 3.0 62.25##{TWO}\n",
    "parallel.json": json.dumps({"film": {"timestamps": [[0.5, 4], [3, 62.25]], "sentences": [ONE, f" {TWO}"]}}),
    "database.json": json.dumps(
        {
            "database": {
                "film": {"annotations": [{"segment": [0.5, 4], "sentence": ONE}, {"segment": [3, 62.25], "text": TWO}]}
            }
        }
    ),
    "film.en.srt": "1\n00:00:00,500 --> 00:00:04,000\n<i>a door</i>\nopens\n\n"
    f"2\n00:00:03,000 --> 00:01:02,250\n{TWO}\n",
    "film.vtt": f"WEBVTT\n\n00:00.500 --> 00:04.000\n{ONE}\n\n00:03.000 --> 01:02.250\n{TWO}\n",
}


def load(folder, rows, videos=(), header="video,start,end,caption", **settings):
    (folder / "captions.csv").write_text("\n".join([header, *rows]))
    for name in videos:
        (folder / f"{name}.mp4").write_text(name)
    return load_dataset([folder / "captions.csv"], folder if videos else None, settings=DataSettings(**settings))


def spans(dataset):
    return [clip.span for clip in dataset.clips.values()]


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_spans(tmp_path, name):
    (tmp_path / name).write_text(FORMS[name])
    clips = load_dataset([tmp_path / name], None).clips.values()
    assert [(clip.id, clip.span, clip.captions) for clip in clips] == [
        ("film@0.5-4", (0.5, 4), (ONE,)),
        ("film@3-62.25", (3, 62.25), (TWO,)),
    ]
    [whole] = load_dataset([tmp_path / name], None, settings=DataSettings(spans=False)).clips.values()
    assert (whole.id, whole.span, whole.captions) == ("film", None, (ONE, TWO))


def test_spans_that_do_not_fit_are_trimmed_or_left_out_and_counted(tmp_path):
    rows = [f"film,{times},{ONE}" for times in ("0,4", "8,12", "3,3", "5,2", "11,15", "6,")]
    dataset = fit_spans(load(tmp_path, rows, ["film"]), {tmp_path / "film.mp4": (0, 10.0)})
    assert spans(dataset) == [(0, 4), (8, 10), (6, 10)]
    assert dataset.notes == [
        "Spans that are empty or reversed, left out (2): film@3-3, film@5-2.",
        "Spans that run past an end of their video, trimmed (1): film@8-12.",
        "Spans in which their video has no picture, left out (1): film@11-15.",
    ]


def test_a_time_that_cannot_be_read_names_its_line_and_the_way_out(tmp_path):
    with pytest.raises(InputError, match=r"line 3: 'soon' is not a time.*data.spans=false"):
        load(tmp_path, [f"film,0,4,{ONE}", f"film,soon,9,{TWO}"])


def test_times_do_not_cut_a_clip_that_was_cut_already(tmp_path):
    rows = [f"named_5_15,5,15,{ONE}", f"short,120,130,{ONE}", f"long,120,130,{ONE}", f"abc,7,9,{ONE}", f"open,2,,{ONE}"]
    dataset = load(tmp_path, rows, ["named_5_15", "short", "long", "abc_000007_000009", "open"])
    assert spans(dataset) == [None, (120, 130), (120, 130), None, (2, math.inf)]
    lengths = {tmp_path / "short.mp4": 10.03, tmp_path / "long.mp4": 300.0, tmp_path / "open.mp4": 5.0}
    assert spans(fit_spans(dataset, {path: (0, end) for path, end in lengths.items()})) == [
        None,
        None,
        (120, 130),
        None,
        (2, 5),
    ]


def test_msrvtts_times_are_not_spans(tmp_path):
    videos = [{"video_id": "video0", "start time": 2.5, "end time": 7.5, "split": "train"}]
    (path := tmp_path / "info.json").write_text(
        json.dumps({"videos": videos, "sentences": [{"video_id": "video0", "caption": ONE}]})
    )
    assert spans(load_dataset([path], None)) == [None]


@pytest.mark.parametrize(("films", "parted"), [(3, False), (30, False), (2, True)])
def test_a_files_spans_share_a_split_unless_there_are_too_few_files(tmp_path, films, parted):
    dataset = load(tmp_path, [f"film{n},{at},{at + 2},{ONE}" for n in range(films) for at in range(10)])
    summary = check_dataset(dataset)
    assert all(summary.splits.values())
    assert (len({(clip.video, clip.split) for clip in dataset.clips.values()}) > films) == parted
    assert any("spans in more than one split" in warning for warning in summary.warnings) == parted


def test_the_users_own_splits_may_part_a_file_with_a_warning(tmp_path):
    rows = [f"film,0,2,{ONE},train", f"film,2,4,{TWO},val"]
    summary = check_dataset(load(tmp_path, rows, ["film"], "video,start,end,caption,split"))
    assert summary.errors == []
    assert summary.warnings[0].startswith("Videos with spans in more than one split (1): film.")


def test_spans_are_in_the_players_time_where_the_pictures_begin_late(tmp_path):
    rows = [f"{span},{ONE}" for span in ("film,0,5", "film,4,8", "film,12,16", "alone,0,10")]
    pictures = {tmp_path / f"{name}.mp4": (6.0, 16.0) for name in ("film", "alone")}
    assert spans(fit_spans(load(tmp_path, rows, ["film", "alone"]), pictures)) == [(6, 8), (12, 16), (6, 10)]
