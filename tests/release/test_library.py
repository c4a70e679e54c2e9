"""A library of release 5643dad opens with its corrections. `make_library.py` made it, in another folder."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import reelcap
from reelcap.data.datasets.annotations import read_annotations
from reelcap.data.errors import InputError
from reelcap.data.settings import DataSettings
from reelcap.pipeline.captioning.speech import transcripts
from reelcap.pipeline.library.record import VideoRecord
from reelcap.pipeline.library.search import library as search
from tests.support.commands import command
from tests.support.library import EXAMPLE, HISTORY, TABLE, column, correct, film, run, save, table

OPTIONS = ("--window", 2, "--speech", "--subtitles", "srt")
CAPTIONS = ["A red scene.", "Бабушка на даче", "A green scene.", "Bob waves."]


@pytest.fixture(autouse=True)
def released_library(example_plugin, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("5643dad"), tmp_path / "released"))
    monkeypatch.setenv("REELCAP_CACHE", "cache")
    monkeypatch.setattr(transcripts, "obtain_whisper", lambda name, cache: Path("whisper"))
    monkeypatch.setattr(transcripts.Transcriber, "transcribe", lambda *_: ([(0.5, 1.0, "Hello.")], ""))


def as_in_the_first_releases():
    """They kept only a list of the files that they wrote."""
    for record in Path("out").glob(".*.json"):
        record.unlink()
    ledger = Path("out/.reelcap-written.jsonl")
    lines = map(json.loads, ledger.read_text().split("\n")[1:])
    ledger.write_text(
        "\n".join(json.dumps({"version": 1, "file": one["file"], "digest": one["digest"]}) for one in lines)
    )


def test_it_opens_whole_and_one_hidden_file_has_its_videos():
    before = table()
    assert "Kept" not in run(*OPTIONS)
    assert [{name: row[name] for name in before[0]} for row in table()] == before
    assert "An added row." in HISTORY.read_text()
    hidden = [path.name for path in Path("out").glob(".*") if "intro.mp4" in path.read_text()]
    assert hidden == [".reelcap-videos.json"]
    Path("gone.mp4").rename("videos/back.mp4")
    run(*OPTIONS)
    assert column("caption")[3:] == ["Of a video that is gone.", "Bob waves."]


@pytest.mark.parametrize("is_still_open", [False, True])
def test_its_table_may_have_been_edited_and_its_videos_renamed(is_still_open):
    rows = table()
    rows[0] |= {"caption": "An earlier model's.", "Place": "Bergen"}
    rows[1]["caption"] = "??????? ?? ????"
    rows[2] |= {"caption": "Anna waves.", "speech": "Hei."}
    rows[3]["caption"] = ""
    Path("videos/a.mp4").rename("videos/a2.mp4")
    film("a.mp4", "pale", "red", "red")
    if is_still_open:
        run(*OPTIONS[:1], 100, *OPTIONS[2:])
    save(rows[::-1], ";")
    run(*OPTIONS)
    assert not any(column("corrected")[:3])
    assert column("caption")[3:] == [*CAPTIONS[:2], "Anna waves.", "A green scene."]
    assert (column("speech")[3:6], column("Place")[3]) == (["Hallo.", "", "Hei."], "Bergen")
    assert "Bob waves." in HISTORY.read_text()


def test_an_upgrade_that_is_stopped_is_done_again(monkeypatch):
    with monkeypatch.context() as changed, pytest.raises(ZeroDivisionError):
        changed.setattr(VideoRecord, "save", lambda record: 1 / 0)
        run(*OPTIONS)
    assert "Bob waves." in HISTORY.read_text()
    run(*OPTIONS)
    assert (column("caption"), HISTORY.read_text().count("Bob waves.")) == (CAPTIONS, 1)


def test_it_can_be_moved_with_its_videos_and_searched_before_it_is_captioned_again(monkeypatch):
    class Blind:
        def __init__(self, *_):
            self.of_texts = None

        def of_clips(self, *_):
            return np.zeros(0)

    monkeypatch.setattr(search, "Siglip", Blind)
    for record in Path("out").glob(".*"):  # so that the videos are nowhere but beside it
        record.write_text(record.read_text().replace("/tmp/released/", "/moved/away/"))
    correct(2, caption="Anna waves.")
    before = {path: path.read_bytes() for path in Path("out").iterdir() if path.is_file()}
    hits = reelcap.search("out", "waves")
    assert [hit["caption"] for hit in hits] == ["Anna waves.", "Bob waves."]
    assert [hit["video"] for hit in hits] == [str(Path.cwd() / f"videos/{name}/intro.mp4") for name in ("anna", "bob")]
    assert {path: path.read_bytes() for path in Path("out").iterdir() if path.is_file()} == before


def test_its_subtitles_still_belong_to_their_videos_after_another_command_has_upgraded_it():
    Path("other.csv").write_text("video,start,end,caption\nz.mp4,0,1,Another.\n")
    command("subtitles", "other.csv", "--out", "out")
    film("other/a.mp4", "pale", "red")
    Path("out/library.html").unlink()
    with pytest.raises(InputError, match=r"a\.reelcap\.srt: holds the captions of other videos"):
        command("caption", "videos/other", *EXAMPLE, "--subtitles", "srt", "--out", "out")


def test_a_copy_without_the_hidden_files_asks_for_them():
    Path("hidden").mkdir()
    for hidden in Path("out").glob(".*"):
        hidden.rename("hidden" / Path(hidden.name))
    Path("videos/a.mp4").rename("videos/a2.mp4")
    with pytest.raises(InputError, match=r"captions\.csv: .*copy its hidden files too"):
        run(*OPTIONS)
    shutil.copytree("hidden", "out", dirs_exist_ok=True)
    run(*OPTIONS)
    assert (column("caption"), column("corrected")) == (CAPTIONS, ["True", "True", "", "True"])


@pytest.mark.parametrize("is_copy", [True, False], ids=["without hidden files", "of the first releases"])
def test_an_edited_table_with_no_record_of_its_rows_is_replaced_only_by_overwrite_which_keeps_them_whole(is_copy):
    as_in_the_first_releases()
    if is_copy:
        Path("out/.reelcap-written.jsonl").unlink()
    correct(2, caption="Anna waves.")
    saved = TABLE.read_text()
    with pytest.raises(InputError, match=r"captions\.csv: .*--overwrite"):
        run(*OPTIONS)
    assert TABLE.read_text() == saved
    assert "fit no clip" in run(*OPTIONS, "--overwrite")
    assert list(table()[0]) == ["video", "start", "end", "caption", "speech", "Place", "row_id"]
    lines = map(json.loads, HISTORY.read_text().splitlines())
    assert [line["row"] for line in lines if "row" in line] == saved.splitlines()[1:]


@pytest.mark.parametrize(
    ("old_name", "span", "returns"),
    [("anna/intro.mp4", (0, 2), True), ("elsewhere.mp4", (0, 4), True), ("deleted copy.mp4", (0, 2), False)],
    ids=["its name was taken", "it was cut differently and renamed", "it was a copy's"],
)
def test_a_correction_that_was_kept_aside_under_another_name(old_name, span, returns):
    path = Path("out/.reelcap-corrections.json")
    old = json.loads(path.read_text())
    place = {"name": f"videos/{old_name}", "path": f"/tmp/released/videos/{old_name}", "start": span[0], "end": span[1]}
    old["aside"].append(old["rows"][0] | place | {"edit": {"caption": "My red car"}})
    path.write_text(json.dumps(old))
    run("--window", span[1], *OPTIONS[2:])
    assert column("caption")[0] == "My red car" if returns else "My red car" not in column("caption")
    assert "My red car" in HISTORY.read_text()


def test_training_takes_no_own_column_for_captions_before_it_is_captioned_again():
    save([row | {"Caption 2": "Ask Anna"} for row in table()])
    found = read_annotations([TABLE], DataSettings())
    assert [entry.captions for entry in found.entries.values()] == [[text] for text in CAPTIONS]
    assert found.notes == [f"{TABLE}: these columns of your own are not read: Place, Caption 2."]


def test_an_unedited_table_of_the_first_releases_has_no_corrections():
    as_in_the_first_releases()
    run(*OPTIONS)
    assert "corrected" not in table()[0]
