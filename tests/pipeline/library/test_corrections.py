"""An edited captions.csv, through later runs."""

import errno
import json
import shutil
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import pytest

from reelcap.data.datasets.dataset import load_dataset
from reelcap.data.errors import InputError
from reelcap.pipeline.library.edits.row_id import fingerprint, has_lost_letters
from reelcap.pipeline.library.outputs import Outputs
from reelcap.pipeline.library.record import VideoRecord
from tests.support.chat_server import chat_server, completion
from tests.support.commands import caption
from tests.support.library import EXAMPLE, HISTORY, TABLE, column, correct, film, run, save, table

pytestmark = pytest.mark.usefixtures("library")
SHOTS, MINE = ("--window", 2), '=Oskar; "the" cat, Ørsted'


@contextmanager
def another_model(text="Theirs."):
    with chat_server() as server:
        server.reply = lambda request: completion(text)
        yield ["--server", server.url]


def without_ids(rows):
    return [{name: cell for name, cell in row.items() if name != "row_id"} for row in rows]


def test_edits_and_own_columns_stay_in_every_output_as_videos_are_added():
    options = [*SHOTS, "--subtitles", "srt", "--write", "txt", "--write", "jsonl"]
    run(*options)
    rows = [{"Stars": "", **row, "start": row["start"].replace(".", ","), "Sum": "=1+1"} for row in table()]
    rows[1] |= {"caption": MINE, "Stars": "# 5"}
    save(
        [{name.upper() if name == "caption" else name: cell for name, cell in row.items()} for row in rows[::-1]],
        ";",
        "My films;;\r\n",
    )
    film("0.mp4", "pale")
    for _ in range(2):
        assert MINE in run(*options)
        assert column("caption") == ["A pale scene.", "A red scene.", f"'{MINE}", "A green scene."]
        assert (column("corrected"), column("Stars")) == (["", "", "True", ""], ["", "", "# 5", ""])
        assert column("Sum") == ["", "=1+1", "=1+1", "=1+1"]
    assert all(MINE in Path("out", name).read_text() for name in ("a.reelcap.srt", "a.txt"))
    assert json.loads(Path("out/captions.jsonl").read_text().splitlines()[2]).items() >= {
        ("caption", MINE),
        ("corrected", True),
    }
    assert "Oskar" in Path("out/library.html").read_text()
    assert "My films" in HISTORY.read_text()
    assert (MINE,) in [clip.captions for clip in load_dataset([TABLE], Path("videos")).clips.values()]


@pytest.mark.parametrize("cutting", [(), SHOTS], ids=["whole", "cut"])
@pytest.mark.parametrize("is_taken_in", [False, True])
def test_a_correction_outlives_a_new_name_and_another_model(cutting, is_taken_in):
    run(*cutting)
    correct(0, caption="Mine.")
    if is_taken_in:
        run(*cutting)
    Path("videos/a.mp4").rename("videos/b.mp4")
    with another_model() as model:
        run(*cutting, model=model)
    assert (table()[0]["video"], column("caption")[:2]) == ("videos/b.mp4", ["Mine.", "Theirs."])
    run(*cutting)
    assert [bool(cell) for cell in column("corrected")] == [True] + [False] * (len(table()) - 1)


def test_copies_of_one_video_are_corrected_apart():
    shutil.copy("videos/a.mp4", "videos/copy.mp4")
    run()
    correct(1, caption="The copy.")
    run()
    assert column("caption")[:2] == ["A red scene turns blue.", "The copy."]
    Path("videos/copy.mp4").unlink()
    assert "clips are gone" in run() and column("caption")[0] == "A red scene turns blue."


def test_identical_files_keep_their_corrections_when_their_folder_is_renamed():
    shutil.copytree(film("anna/intro.mp4", "pale").parent, "videos/bob")
    run()
    correct(2, caption="Bob waves.")
    Path("videos").rename("films")
    caption("films", *EXAMPLE, "--write", "csv", "--out", "out")
    assert [row["video"] for row in table() if row["corrected"]] == ["films/bob/intro.mp4"]


def test_identical_files_that_cannot_be_told_apart_get_nobodys_correction():
    shutil.copytree(film("anna/intro.mp4", "pale").parent, "videos/bob")
    run()
    correct(2, caption="Bob waves.")
    for old, new in [("anna", "y"), ("bob", "x")]:  # as to another disk, with new inodes and times
        shutil.copytree(f"videos/{old}", f"videos/{new}", copy_function=shutil.copy)
        shutil.rmtree(f"videos/{old}")
    assert "if those return (1): videos/bob/intro.mp4" in run()
    assert "Bob waves." not in column("caption") and "Bob waves." in HISTORY.read_text()


def twins_with_corrections():
    shutil.copy2(film("001.mp4", "pale"), "videos/002.mp4")
    run()
    correct(0, caption="One.")
    correct(1, caption="Two.")
    run()


def test_identical_files_keep_their_corrections_when_one_takes_the_others_name():
    twins_with_corrections()
    for number in (2, 1):
        Path(f"videos/00{number}.mp4").rename(f"videos/00{number + 1}.mp4")
    run()
    assert column("caption")[:2] == ["One.", "Two."]
    Path("videos/003.mp4").replace("videos/002.mp4")
    for _ in range(2):
        run()
        assert column("caption")[0] == "Two."


def test_identical_files_that_are_restored_with_one_anothers_inodes_go_by_their_names():
    twins_with_corrections()
    for old, new in [("001", "spare"), ("002", "001"), ("spare", "002")]:
        Path(f"videos/{old}.mp4").rename(f"videos/{new}.mp4")
    run()
    assert column("caption")[:2] == ["One.", "Two."]


@pytest.mark.parametrize("is_open", [True, False])
def test_corrections_follow_videos_that_take_one_anothers_names(is_open):
    for number, colour in enumerate(["red", "blue"], start=1):
        film(f"00{number}.mp4", colour)
    run("--subtitles", "srt")
    rows = table()
    rows[0]["caption"] = "My red car"
    if not is_open:
        save(rows)
    for number in (2, 1):
        Path(f"videos/00{number}.mp4").rename(f"videos/00{number + 1}.mp4")
    film("001.mp4", "pale")
    run("--subtitles", "srt")
    if is_open:
        save(rows)
        run("--subtitles", "srt")
    assert column("caption")[:3] == ["A pale scene.", "My red car", "A blue scene."]
    assert column("corrected")[:3] == ["", "True", ""]
    assert "My red car" in Path("out/002.reelcap.srt").read_text()


def test_a_library_that_is_moved_keeps_each_copys_correction(monkeypatch):
    shutil.copy("videos/a.mp4", "videos/copy.mp4")
    run()
    correct(0, caption="One.")
    correct(1, caption="Two.")
    Path("disk").mkdir()
    for folder in ("videos", "out"):
        Path(folder).rename(f"disk/{folder}")
    monkeypatch.chdir("disk")
    run()
    assert column("caption") == ["One.", "Two.", "A green scene."]


def test_an_open_copy_carries_only_its_own_edits():
    run("--window", 1)
    correct(0, caption="First.", place="Oslo")
    run("--window", 1)
    open_copy = table()
    correct(0, caption="Second.", place="Bergen", stars="5")
    with another_model() as model:
        run("--window", 1, model=model)
        for row in open_copy[1:4]:
            row["caption"] = "Mine."
        save(open_copy)
        run("--window", 1, model=model)
    assert column("caption") == ["Second.", *["Mine."] * 3, *["Theirs."] * 2]
    assert column("corrected") == ["True"] * 4 + [""] * 2
    assert (table()[0]["place"], table()[0]["stars"]) == ("Bergen", "5")


def test_of_two_copies_the_later_correction_is_shown_and_saving_one_again_undoes_nothing():
    run()
    open_copy = table()
    correct(0, caption="Elsewhere.")
    run()
    open_copy[0]["caption"] = "In the open copy."
    save(open_copy)
    assert "two copies of the table, and show the later correction (1): videos/a.mp4" in run()
    assert column("caption")[0] == "In the open copy."
    correct(0, caption="Elsewhere.")
    assert "two copies" not in run()
    save(open_copy)
    run()
    assert column("caption")[0] == "Elsewhere."
    texts = [json.loads(line)["text"] for line in HISTORY.read_text().splitlines()]
    assert texts == ["Elsewhere.", "In the open copy.", "Elsewhere."]


def test_a_copy_that_is_left_open_can_go_back_to_an_earlier_text_and_empty_a_column_that_it_added():
    run()
    open_copy = table()
    for name, secret in [("Anna", "Mine alone"), ("Bob", "Mine alone"), ("Anna", "")]:
        open_copy[0] |= {"caption": name, "Private": secret}
        save(open_copy)
        run()
        assert (column("caption")[0], column("Private")[0]) == (name, secret)
    assert "Mine alone" not in Path("out/library.html").read_text()


@pytest.mark.parametrize("has_the_column", [False, True])
def test_a_save_that_looks_like_an_untouched_copy_takes_nothing_back_and_says_so(has_the_column):
    run()
    if has_the_column:
        correct(1, Place="Bergen")
        run()
    untouched = table()
    correct(0, Place="Oslo")
    run()
    save(untouched)
    assert "was opened (1): videos/a.mp4. To change it or take it back, close the table and open it again." in run()
    assert column("Place")[0] == "Oslo"
    correct(0, Place="")
    assert "was opened" not in run() and column("Place")[0] == ""


def test_a_copy_that_is_left_open_may_be_saved_in_a_code_page():
    run()
    open_copy = table()
    open_copy[0] |= {"caption": "Бабушка на даче", "Место": "Дача"}
    for encoding in ("utf-8-sig", "cp1252"):
        save(open_copy, encoding=encoding)
        said = run()
    assert "left as they were (1): videos/a.mp4" in said
    assert (column("caption")[0], column("Место")[0]) == ("Бабушка на даче", "Дача")


def test_letters_that_a_code_page_lost_are_no_edit():
    film("дача.mp4", "pale")
    run()
    correct(0, caption="Бабушка на даче", Место="Тверь", Город="Москва")
    run()
    correct(2, caption="Typed in Excel.")
    TABLE.write_bytes(TABLE.read_text(encoding="utf-8-sig").encode("cp1252", "replace"))
    assert '"CSV UTF-8", left as they were (1): videos/a.mp4' in run()
    assert column("caption") == ["Бабушка на даче", "A green scene.", "Typed in Excel."]
    assert (list(table()[0])[3:], table()[0]["Город"]) == (["Место", "Город", "row_id"], "Москва")


@pytest.mark.parametrize(
    ("written", "saved", "is_lost"),
    [
        ("Café на даче", "Café ?? ????", True),
        ("Где она?", "??? ????", True),
        ("A cake 🎂", "A cake ??", True),
        ("Is it a dog", "Is it a dog?", False),
        ("Где бабушка", "Где бабушка?", False),
        ("Где бабушка?", "Где дед?", False),
        ("Бабушка at home", "??????? at work", False),
    ],
)
def test_a_question_mark_that_a_person_typed_is_an_edit(written, saved, is_lost):
    assert has_lost_letters(saved, fingerprint(written)) == is_lost


@pytest.mark.parametrize("full", ["corrections.jsonl", ".reelcap-videos.json", "captions.csv"])
def test_a_full_disk_loses_no_correction_and_invents_none(full, monkeypatch):
    def replace(aside, path):
        if path.name == full:
            raise OSError(errno.ENOSPC, "No space left on device")
        aside.rename(path)

    run()
    correct(0, caption="Mine.")
    with another_model() as model:
        with monkeypatch.context() as changed, pytest.raises(OSError, match="No space"):
            changed.setattr(Path, "replace", replace)
            run(model=model)
        run(model=model)
    assert (column("caption"), column("corrected")) == (["Mine.", "Theirs."], ["True", ""])


@pytest.mark.parametrize("copied", ["[!.]*", "captions.csv"])
def test_a_copy_of_the_visible_files_is_a_whole_library(copied):
    options = ["--subtitles", "srt", "--write", "jsonl"]
    shutil.copy("videos/a.mp4", "videos/copy.mp4")
    run(*options)
    correct(1, caption="The copy.", place="Oslo")
    run(*options)
    Path("out").rename("first")
    Path("out").mkdir()
    for file in filter(Path.is_file, Path("first").glob(copied)):
        shutil.copy(file, "out")
    correct(0, caption="Since.")
    Path("videos/trip/b.mp4").unlink()
    Path("videos/a.mp4").rename("videos/z.mp4")
    shutil.copy("videos/z.mp4", "videos/a.mp4")
    assert "Kept" not in run(*options)
    assert (column("caption"), column("place")) == (
        ["Since.", "The copy.", "A red scene turns blue."],
        ["", "Oslo", ""],
    )
    assert all(
        "Since." in Path("out", name).read_text() for name in ("a.reelcap.srt", "captions.jsonl", "library.html")
    )


def test_a_copy_whose_other_files_were_edited_is_refused_and_overwrite_keeps_the_corrections():
    run("--write", "jsonl")
    correct(0, caption="Mine.")
    for hidden in Path("out").glob(".*"):
        hidden.unlink()
    Path("out/captions.jsonl").write_text('{"video": "videos/a.mp4", "caption": "By hand."}')
    with pytest.raises(InputError, match=r"captions\.jsonl: Reelcap has no record"):
        run("--write", "jsonl")
    run("--write", "jsonl", "--overwrite")
    assert column("caption")[0] == "Mine."


def test_a_correction_reaches_a_run_that_writes_no_table_and_what_it_prints():
    run()
    for text in ("First.", "Second."):
        correct(0, caption=text)
        assert f"a.mp4: {text}" in caption("videos", *EXAMPLE, "--out", "out", "--redo", "predict").stdout


@pytest.mark.parametrize("change", ["gone", "replaced", "cut differently"])
def test_a_correction_without_its_clip_is_named_and_applies_when_that_is_back(change):
    run(*SHOTS)
    correct(1, caption="Mine.", place="Oslo")
    original = Path("videos/a.mp4").read_bytes()
    if change == "gone":
        Path("videos/a.mp4").unlink()
    elif change == "replaced":
        film("a.mp4", "pale", "pale")
    window = 1 if change == "cut differently" else 2
    assert "if those return (1): videos/a.mp4 at 2.0 s" in run("--window", window)
    assert "Mine." not in column("caption")
    assert "if those return" not in run("--window", window)
    Path("videos/a.mp4").write_bytes(original)
    run(*SHOTS)
    assert (table()[1]["caption"], table()[1]["place"]) == ("Mine.", "Oslo")


def test_rows_that_are_added_doubled_or_retimed_are_kept_whole():
    run(*SHOTS)
    first, second, _ = table()
    added = {"video": "lost.mp4", "caption": "Added."}
    save([first, first | {"caption": "Two."}, second | {"start": "2.5", "caption": "Later.", "speech": "Hi."}, added])
    assert "fit no clip, or whose cells have shifted (3): line 3" in run(*SHOTS)
    assert column("caption") == ["A red scene.", "A blue scene.", "A green scene."]
    kept = [json.loads(line)["row"] for line in HISTORY.read_text().splitlines()]
    assert kept == [
        f"videos/a.mp4,0.0,2.0,Two.,{first['row_id']},",
        f"videos/a.mp4,2.5,4.0,Later.,{second['row_id']},Hi.",
        "lost.mp4,,,Added.,,",
    ]


@pytest.mark.parametrize("last_column", ["", ",Notes"])
def test_an_unquoted_comma_cuts_no_caption(last_column):
    run()
    header, *lines = TABLE.read_text().splitlines()
    lines = [line.replace("A green scene.", "Two dogs, running on the lawn") for line in lines]
    TABLE.write_text("\n".join([header + last_column, *(line + last_column[:1] for line in lines)]))
    assert "have shifted (1): line 3" in run()
    assert column("caption")[1] == "A green scene." and "Two dogs, running on the lawn" in HISTORY.read_text()


def test_a_sort_that_leaves_the_ids_out_gives_no_clip_anothers_words():
    run(*SHOTS)
    correct(0, caption="Mine.")
    rows = table()
    save([row | {"row_id": other["row_id"]} for row, other in zip(rows, rows[1:] + rows[:1], strict=True)])
    assert "have shifted (3)" in run(*SHOTS)
    assert column("caption") == ["A red scene.", "A blue scene.", "A green scene."] and "Mine." in HISTORY.read_text()


@pytest.mark.parametrize(
    ("sorted_column", "edited"), [*product(["caption", "Place"], ["before", "in this copy"]), ("caption", "just now")]
)
def test_a_column_that_is_sorted_alone_gives_no_clip_anothers_words(sorted_column, edited):
    run(*SHOTS)
    rows = table()
    rows[0][sorted_column] = "Mine."
    if edited != "just now":
        save(rows)
        run(*SHOTS)
    if edited == "before":
        rows = table()
    before = column(sorted_column)
    texts = sorted(row.get(sorted_column, "") for row in rows)
    save([row | {sorted_column: text} for row, text in zip(rows, texts, strict=True)])
    assert "exchanged with other rows" in run(*SHOTS)
    assert column(sorted_column) == before and "Mine." in HISTORY.read_text()


def test_a_text_may_be_copied_to_another_row_and_an_own_column_may_repeat_its_values():
    run(*SHOTS)
    save([row | {"stars": stars} for row, stars in zip(table(), "543", strict=True)])
    run(*SHOTS)
    rows = [row | {"stars": stars} for row, stars in zip(table(), "431", strict=True)]
    for number, text in [(1, "A red scene."), (0, "Mine.")]:
        rows[number]["caption"] = text
        save(rows)
        assert "exchanged" not in run(*SHOTS)
    assert (column("caption")[:2], column("stars")) == (["Mine.", "A red scene."], ["4", "3", "1"])


def test_a_filtered_table_changes_only_its_own_rows_and_a_removed_column_is_named():
    run()
    save([row | {"caption": "Mine.", "place": "Oslo", "stars": "5"} for row in table()])
    run()
    save([table()[1] | {"caption": "Filtered."}])
    run()
    assert (column("caption"), column("place")) == (["Mine.", "Filtered."], ["Oslo"] * 2)
    save([{name: cell for name, cell in row.items() if name != "place"} | {"later": ""} for row in table()])
    assert "removed from the table (1): place" in run()
    assert list(table()[0])[3:] == ["stars", "later", "row_id"] and "Oslo" in HISTORY.read_text()


def test_a_column_without_a_name_gets_one():
    run()
    save([row | {"": note} for row, note in zip(table(), ["", "Ask Anna."], strict=True)])
    run()
    assert column("column 4") == ["", "Ask Anna."]


def test_without_ids_a_row_counts_only_if_its_name_has_always_meant_one_clip():
    run(*SHOTS)
    open_copy = without_ids(table())
    film("trip/b.mp4", "pale")
    with another_model() as model:
        run(*SHOTS, model=model)
        open_copy[0]["caption"] = "Mine."
        open_copy[2]["caption"] = "Of the green one."
        save(open_copy)
        assert "for lack of a `row_id`" in run(*SHOTS, model=model)
    assert column("caption") == ["Mine.", "Theirs.", "Theirs."] and "Of the green one." in HISTORY.read_text()


def test_an_old_copy_without_ids_removes_no_column():
    run()
    open_copy = without_ids(table())
    correct(0, Notes="Oslo")
    run()
    save(open_copy)
    said = run()
    assert "removed" not in said and "was opened (1): videos/a.mp4" in said
    assert column("Notes") == ["Oslo", ""]


def test_the_record_keeps_the_ids_of_only_a_few_tables(monkeypatch):
    monkeypatch.setattr("reelcap.pipeline.library.record.EARLIER_ROW_IDS", 0)
    record = VideoRecord(Path("out"))
    for number in range(10):
        record.add_row_ids(["unchanged", f"edit {number}"])
    assert record.row_ids == [*(f"edit {number}" for number in range(3, 9)), "unchanged", "edit 9"]


def test_times_that_a_spreadsheet_has_rounded_still_find_their_clips():
    run("--window", 1.333)
    save(
        [row | {time: f"{float(row[time]):.1f}" for time in ("start", "end")} | {"caption": "Mine."} for row in table()]
    )
    run("--window", 1.333)
    assert set(column("caption")) == {"Mine."}


def test_times_that_a_spreadsheet_has_turned_into_dates_are_written_again():
    run("--window", 1.5)
    correct(1, start="01. Mai", caption="Mine.")
    run("--window", 1.5)
    assert (table()[1]["start"], table()[1]["caption"]) == ("1.5", "Mine.")


def test_an_emptied_cell_gets_the_models_caption_back_and_overwrite_keeps_the_rest():
    run()
    correct(0, caption="One.")
    correct(1, caption="Two.")
    run("--overwrite")
    correct(0, caption="")
    run("--overwrite")
    assert (column("caption"), column("corrected")) == (["A red scene turns blue.", "Two."], ["", "True"])


def test_a_column_of_ones_own_is_not_taken_for_one_that_reelcap_adds_later():
    run()
    save([{"Caption": "Not this.", **row} for row in table()])
    correct(0, caption="Mine.", corrected="on Monday")
    run()
    assert (column("caption")[1], column("Caption (yours)")) == ("A green scene.", ["Not this."] * 2)
    assert (column("corrected"), column("corrected (yours)")) == (["True", ""], ["on Monday", ""])


def test_a_table_that_is_saved_during_a_run_is_taken_in(monkeypatch):
    run()
    film("c.mp4", "pale")
    finish = Outputs.finish
    monkeypatch.setattr(Outputs, "finish", lambda outputs: (correct(0, caption="Meanwhile."), finish(outputs)))
    run("--subtitles", "srt", "--window", 10)
    assert column("caption")[0] == "Meanwhile." and "Meanwhile." in Path("out/a.reelcap.srt").read_text()


def test_a_table_that_is_saved_while_the_next_is_being_made_stays(monkeypatch):
    run()
    with monkeypatch.context() as changed:
        changed.setattr(VideoRecord, "save", lambda record: correct(0, caption=column("caption")[0] + "!"))
        run("--overwrite")
    saved = column("caption")[0]
    run()
    assert column("caption")[0] == saved and saved.startswith("A red scene turns blue.!!")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: TABLE.write_bytes("video,caption\nvideos/a.mp4,Ærø".encode("cp1252")), "not UTF-8"),
        (lambda: TABLE.write_text("video,words\nvideos/a.mp4,Mine."), "lost its column"),
        (lambda: TABLE.write_text("video,caption,caption\nvideos/a.mp4,a,b"), "two columns called caption"),
        (lambda: TABLE.write_text('video,caption\nvideos/a.mp4,"Mine.'), "line 2: a quotation mark is not closed"),
        (lambda: (correct(0, caption="x"), HISTORY.write_text("\n{")), "line 2: not a correction"),
    ],
)
def test_a_table_that_cannot_be_read_stops_the_run_and_stays(spoil, message):
    run(*SHOTS)
    spoil()
    saved = TABLE.read_bytes()
    with pytest.raises(InputError, match=message):
        run(*SHOTS, "--overwrite")
    assert TABLE.read_bytes() == saved


@pytest.mark.parametrize(
    "spoiled", [{"text": None}, {"text": 1984}, {"video": None}, {"start": "0"}, {"start": 1e999}, {"revision": 0.5}]
)
def test_a_line_of_the_history_with_a_wrong_value_is_named(spoiled):
    run()
    correct(0, caption="Mine.")
    run()
    HISTORY.write_text(json.dumps(json.loads(HISTORY.read_text()) | spoiled))
    with pytest.raises(InputError, match=r"corrections\.jsonl, line 1: not a correction"):
        run()
