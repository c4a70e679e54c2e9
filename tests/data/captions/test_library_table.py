"""A library's table as a caption file, with columns that a person has added."""

import csv

import pytest

from reelcap.data.datasets.annotations import read_annotations
from reelcap.data.errors import InputError
from reelcap.data.settings import DataSettings

ROW_ID = "v4c92e8f22c176ac4_0.0_2.0_0_v-dd49b6aa_c-0f0f0f0f"


def read(folder, own, row_id=ROW_ID, **settings):
    with (folder / "captions.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["video", "caption", "speech", *own, "row_id"])
        for number, name in enumerate("abc"):
            writer.writerow([f"{name}.mp4", "A dog.", "We say this.", *(its[number] for its in own.values()), row_id])
    return read_annotations([folder / "captions.csv"], DataSettings(**settings))


def test_own_columns_are_not_taken_for_captions_videos_times_or_splits(tmp_path):
    own = {
        "Caption 2": ["Ask Anna"] * 3,
        "Set": ["Kitchen", "Garden", "Train"],
        "Clip": ["intro", "main", "end"],
        "Time": ["10-12"] * 3,
        "Group": ["Family"] * 3,
    }
    found = read(tmp_path, own)
    assert {clip: (one.captions, one.span, one.splits) for clip, one in found.entries.items()} == {
        name: (["A dog."], None, set()) for name in "abc"
    }
    assert found.notes == [
        f"{tmp_path}/captions.csv: these columns of your own are not read: Caption 2, Set, Clip, Time, Group."
    ]


def test_start_and_end_are_times_only_if_reelcap_wrote_them(tmp_path):
    times = {"Start": ["1"] * 3, "End": ["1.5"] * 3}
    found = read(tmp_path, times)
    assert [entry.span for entry in found.entries.values()] == [None] * 3
    assert found.notes[0].endswith("are not read: Start, End.")
    timed = read(tmp_path, times, row_id=f"{ROW_ID}_b_e")
    assert [entry.span for entry in timed.entries.values()] == [(1, 1.5)] * 3


def test_a_column_of_split_names_chooses_the_splits_and_is_named(tmp_path):
    found = read(tmp_path, {"Set": ["Kitchen"] * 3, "Split": ["Test", "", "val"], "Category": ["pets"] * 3})
    assert [one.splits for one in found.entries.values()] == [{"test"}, set(), {"val"}]
    assert found.notes[0].endswith("of your own are used: Split, Category.")
    with pytest.raises(InputError, match="line 4: the split 'tset'"):
        read(tmp_path, {"split": ["train", "val", "tset"]})


def test_an_own_column_can_be_chosen_and_another_tables_row_id_changes_nothing(tmp_path):
    own = {"Caption 2": ["Ein Hund."] * 3}
    assert read(tmp_path, own, caption_field="Caption 2").entries["a"].captions == ["Ein Hund."]
    assert read(tmp_path, own, row_id="17").entries["a"].captions == ["A dog.", "Ein Hund."]
