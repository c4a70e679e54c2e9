"""An edited captions.csv, through later runs."""

import json
import shutil
from pathlib import Path

import pytest

from data.datasets.dataset import load_dataset
from data.errors import InputError
from pipeline.library.outputs import Outputs
from tests.support.chat_server import chat_server, completion
from tests.support.commands import caption
from tests.support.library import EXAMPLE, TABLE, correct, film, run, save, table
from tests.support.odd_videos import write_late

pytestmark = pytest.mark.usefixtures("library")
SHOTS, MINE = ("--window", 2), '=Oskar; "the" cat, Ørsted'
ASIDE = Path("out/corrections-kept-aside.csv")


def column(name):
    return [row.get(name, "") for row in table()]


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
    assert (MINE,) in [clip.captions for clip in load_dataset([TABLE], Path("videos")).clips.values()]


@pytest.mark.parametrize("cutting", [(), SHOTS], ids=["whole", "cut"])
@pytest.mark.parametrize("is_taken_in", [False, True])
def test_a_correction_outlives_a_new_name_and_another_model(cutting, is_taken_in):
    run(*cutting)
    correct(0, caption="Mine.")
    if is_taken_in:
        run(*cutting)
    Path("videos/a.mp4").rename("videos/b.mp4")
    with chat_server() as server:
        server.reply = lambda request: completion("Theirs.")
        run(*cutting, model=["--server", server.url])
    assert (table()[0]["video"], column("caption")[:2], ASIDE.exists()) == ("videos/b.mp4", ["Mine.", "Theirs."], False)
    run(*cutting)
    assert [bool(cell) for cell in column("corrected")] == [True] + [False] * (len(table()) - 1)


def test_copies_of_one_video_are_corrected_apart():
    shutil.copy("videos/a.mp4", "videos/copy.mp4")
    run()
    correct(1, caption="The copy.")
    run()
    assert column("caption")[:2] == ["A red scene turns blue.", "The copy."]
    Path("videos/copy.mp4").unlink()
    run()
    assert (column("caption")[0], table(ASIDE)[0]["caption"]) == ("A red scene turns blue.", "The copy.")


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


def test_an_older_copy_of_the_table_loses_nothing_and_freezes_no_models_captions():
    run("--window", 1)
    older = table()
    correct(0, caption="First.", place="Oslo")
    with chat_server() as server:
        server.reply = lambda request: completion("Theirs.")
        run("--window", 1, model=["--server", server.url])
        older[1]["caption"] = "Second."
        save(older)
        said = run("--window", 1, model=["--server", server.url])
    assert "saved from an older copy" in said and column("caption") == ["Theirs.", "Second.", *["Theirs."] * 4]
    assert [(row["caption"], row["place"]) for row in table(ASIDE)] == [("First.", "Oslo")]
    ASIDE.unlink()
    assert "kept aside" not in run("--window", 1) + run("--window", 1) and not ASIDE.exists()


def test_a_correction_reaches_a_run_that_writes_no_table_and_what_it_prints():
    run()
    for text in ("First.", "Second."):
        correct(0, caption=text)
        assert f"a.mp4: {text}" in caption("videos", *EXAMPLE, "--out", "out", "--redo", "predict").stdout


@pytest.mark.parametrize("change", ["gone", "replaced", "cut differently"])
def test_a_correction_without_its_clip_is_kept_aside_until_that_is_back(change):
    run(*SHOTS)
    correct(1, caption="Mine.", place="Oslo")
    original = Path("videos/a.mp4").read_bytes()
    if change == "gone":
        Path("videos/a.mp4").unlink()
    elif change == "replaced":
        film("a.mp4", "pale", "pale")
    for _ in range(2):
        said = run("--window", 1 if change == "cut differently" else 2)
        assert "kept aside (1): videos/a.mp4 at 2.0 s" in said and "Mine." not in column("caption")
        assert [(row["caption"], row["place"]) for row in table(ASIDE)] == [("Mine.", "Oslo")]
    Path("videos/a.mp4").write_bytes(original)
    run(*SHOTS)
    assert (table()[1]["caption"], table()[1]["place"], ASIDE.exists()) == ("Mine.", "Oslo", False)


def test_rows_that_are_added_doubled_retimed_or_deleted_lose_nothing():
    run(*SHOTS)
    first, second, _ = table()
    strange = first | {"video": "lost.mp4", "caption": "Added."}
    save(
        [
            first,
            first | {"caption": "Two."},
            second | {"end": "3.5", "caption": "Sooner."},
            strange,
        ]
    )
    assert "deleted from the table, and are kept (2)" in run(*SHOTS)
    assert column("caption") == ["A red scene.", "A blue scene.", "A green scene."]
    assert [row["caption"] for row in table(ASIDE)] == ["Two.", "Sooner.", "Added."]


def test_times_that_a_spreadsheet_has_rounded_still_find_their_clips():
    run("--window", 1.333)
    save(
        [row | {time: f"{float(row[time]):.1f}" for time in ("start", "end")} | {"caption": "Mine."} for row in table()]
    )
    run("--window", 1.333)
    assert set(column("caption")) == {"Mine."} and not ASIDE.exists()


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


def test_of_an_earlier_releases_table_all_that_is_unlike_the_model_is_kept():
    run(*SHOTS)
    Path("out/.reelcap-corrections.json").unlink()
    correct(2, caption="Mine.")
    assert "An earlier release wrote the table" in run(*SHOTS)
    assert (column("caption")[2], column("corrected")) == ("Mine.", ["", "", "True"])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: TABLE.write_bytes("video,caption\nvideos/a.mp4,Ærø".encode("cp1252")), "not UTF-8"),
        (lambda: TABLE.write_text("video,words\nvideos/a.mp4,Mine."), "lost its column"),
        (lambda: TABLE.write_text(TABLE.read_text().replace("start,end", "from,to")), "lost its `start` and `end`"),
        (lambda: TABLE.write_text("video,caption,caption\nvideos/a.mp4,a,b"), "two columns called caption"),
        (lambda: correct(0, start="02. Jan"), "line 2: '02. Jan' is not a time"),
        (lambda: (correct(0, caption="x"), Path("out/.reelcap-corrections.json").write_text("{")), "damaged"),
    ],
)
def test_a_table_that_cannot_be_read_stops_the_run_and_stays(spoil, message):
    run(*SHOTS)
    spoil()
    saved = TABLE.read_bytes()
    with pytest.raises(InputError, match=message):
        run(*SHOTS, "--overwrite")
    assert TABLE.read_bytes() == saved


def test_a_correction_from_when_time_began_at_the_first_picture_stays_with_its_clip():
    write_late(Path("videos/late.mp4"), seconds=6, delay=2)
    run(*SHOTS)
    assert [(row["start"], row["end"]) for row in table()[2:4]] == [("2.0", "4.0"), ("4.0", "6.0")]
    correct(3, caption="Mine.")
    run(*SHOTS)
    record = json.loads((path := Path("out/.reelcap-corrections.json")).read_bytes())
    for row in record["rows"]:
        delay = 2 * row.pop("in_players_time") * ("late" in row["name"])
        row |= {"start": row["start"] - delay, "end": row["end"] - delay}
    path.write_text(json.dumps(record | {"version": 1}))
    for _ in range(2):
        run(*SHOTS, "--subtitles", "srt")
        assert [row["start"] for row in table() if row["caption"] == "Mine."] == ["4.0"] and not ASIDE.exists()
    assert "00:00:04,000 --> 00:00:06,000\nMine." in Path("out/late.reelcap.srt").read_text()
