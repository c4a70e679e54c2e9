"""No command costs the user a file, whether that is their own, one that they edited, or another command's."""

import json
import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from reelcap.data.errors import InputError
from reelcap.flows.caption import caption as caption_flow
from reelcap.flows.main import end_to_end
from reelcap.pipeline.captioning.backends.trained import TrainedBackend
from reelcap.pipeline.storage import output_folder as guard
from tests.support.commands import caption, command

RELEASED = Path(__file__).parents[2] / "release/b20428d"
RUN, CSV, SRT = RELEASED / "runs/sbat", ["--write", "csv"], ["--subtitles", "srt"]


@pytest.fixture(autouse=True)
def libraries(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REELCAP_CACHE", "cache")
    for number, name in enumerate(["A/intro.mp4", "A/day/talk.mp4", "A/day/walk.mp4", "B/intro.mp4"]):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(RELEASED / f"clips/clip0{number}.mp4", name)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


def listed(folder="captions"):
    return [line.split(",")[0] for line in Path(folder, "captions.csv").read_text().splitlines()[1:]]


@pytest.mark.parametrize(
    ("forms", "message"),
    [
        (CSV, "captions of other videos.*A/"),
        (SRT, "intro.reelcap.srt: .* other videos.*A/intro.mp4"),
        (["--write", "txt"], "intro.txt: .* other videos"),
    ],
)
@pytest.mark.parametrize("unplugged", [False, True])
def test_another_library_is_refused(forms, message, unplugged):
    caption(RUN, "A", *forms)
    before = contents("captions")
    if unplugged:
        shutil.rmtree("A")
    with pytest.raises(InputError, match=message):
        caption(RUN, "B", *forms)
    assert contents("captions") == before
    assert caption(RUN, "B", *forms, "--overwrite").exit_code == 0


def test_a_library_may_be_copied_move_grow_and_lose_a_video():
    caption(RUN, "A", *CSV, *SRT)
    shutil.copytree("A", "copy")
    caption(RUN, "copy", *CSV, *SRT, "--window", 1)
    Path("copy").rename("moved")
    Path("moved/day/walk.mp4").unlink()
    assert "no longer listed (1)" in caption(RUN, "moved", "B", *CSV).stderr
    assert listed() == ["moved/day/talk.mp4", "moved/intro.mp4", "B/intro.mp4"]

    shutil.copy("A/day/walk.mp4", "B/intro.mp4")
    assert "under the same names, with new captions (1): B/intro.mp4" in caption(RUN, "moved", "B", *CSV).stderr
    shutil.rmtree("B")
    shutil.copy("A/intro.mp4", "x.mp4")
    with pytest.raises(InputError, match=r"other videos.*B/intro\.mp4"):
        caption(RUN, "moved", "x.mp4", *CSV)


def test_each_table_is_guarded_by_itself():
    caption(RUN, "A", *CSV)
    caption(RUN, "B", "--write", "jsonl")
    with pytest.raises(InputError, match="captions of other videos"):
        caption(RUN, "B", *CSV)


@pytest.mark.parametrize("forms", [CSV, ["--write", "jsonl"], ["--out", "captions"], SRT], ids=lambda forms: forms[1])
def test_the_files_of_a_release_that_recorded_no_videos_are_guarded_too(forms):
    caption(RUN, "A", *forms)
    Path("captions/.reelcap-videos.json").unlink(missing_ok=True)
    lines = map(json.loads, Path("captions", guard.LEDGER).read_text().split("\n")[1:])
    old = (json.dumps({"version": 1, "file": line["file"], "digest": line["digest"]}) for line in lines)
    Path("captions", guard.LEDGER).write_text("\n".join(old))
    before = contents("captions")
    if forms == SRT:
        assert "your own work (1): intro" in caption(RUN, "B", *SRT, "--set", "words.max_words=1").stderr
    else:
        with pytest.raises(InputError, match="captions of other videos"):
            caption(RUN, "B", *forms)
    assert contents("captions") == before
    assert "Kept" not in caption(RUN, "A", *forms).stderr


def test_a_stopped_rerun_leaves_the_whole_table(monkeypatch):
    caption(RUN, "A", *CSV)
    before, calls, search = contents("captions"), [], TrainedBackend.caption

    def stopping(*given):
        if calls.append(1) or len(calls) > 1:
            raise KeyboardInterrupt
        return search(*given)

    monkeypatch.setattr(TrainedBackend, "caption", stopping)
    assert caption(RUN, "A", *CSV, "--set", "search.beam=2", "--set", "extract.group_size=1").exit_code
    assert (len(calls), contents("captions")) == (2, before)


def test_corrected_subtitles_replace_the_models_and_then_stay():
    caption(RUN, "A", *CSV, *SRT, "--out", "first")
    Path("corrected.csv").write_text("video,start,end,caption\nA/day/talk.mp4,0,1,Mended.\n")
    command("subtitles", "corrected.csv", "--out", "first")
    corrected = contents("first")
    assert b"Mended." in corrected["day/talk.reelcap.srt"] and "talk.reelcap.srt" not in corrected
    assert "your own work (1): day/talk.reelcap.srt" in caption(RUN, "A", *SRT, "--out", "first").stderr
    assert contents("first")["day/talk.reelcap.srt"] == corrected["day/talk.reelcap.srt"]

    Path("B/other.csv").write_text("video,start,end,caption\nintro.mp4,0,1,Another.\n")
    with pytest.raises(InputError, match=r"other videos.*A/intro\.mp4"):
        command("subtitles", "B/other.csv", "--out", "first")


def test_subtitles_from_a_table_go_beside_their_video_and_stay_when_it_is_captioned():
    video = Path("A/day/talk.mp4").rename(os.fsdecode(b"A/day/caf\xe9.mp4"))
    caption(RUN, video, *CSV, "--window", 10)
    command("subtitles", "captions/captions.csv", "--out", "A")
    before = (written := video.with_suffix(".reelcap.srt")).read_bytes()
    assert "your own work (1)" in caption(RUN, "A", *SRT, "--out", "A", "--set", "words.max_words=1").stderr
    assert written.read_bytes() == before


@pytest.mark.parametrize(
    ("given", "out", "expected"),
    [
        (["A"], "A", ["day/talk", "day/walk", "intro"]),
        (["A/day/talk.mp4"], "A", ["day/talk"]),
        (["A/day"], "out", ["talk", "walk"]),
        (["A/day", "B"], "out", ["A/day/talk", "A/day/walk", "B/intro"]),
    ],
)
def test_subtitles_keep_their_videos_subfolders(given, out, expected):
    caption(RUN, *given, *SRT, "--out", out)
    assert sorted(name.removesuffix(".reelcap.srt") for name in contents(out) if name.endswith(".srt")) == expected


@pytest.mark.parametrize(
    "words",
    [["caption", RUN, "A", *CSV], ["frames", "A/intro.mp4"], ["subtitles", "c.csv"]],
    ids=lambda words: words[0],
)
def test_a_second_writer_is_refused(words, monkeypatch):
    monkeypatch.setattr(guard, "LOCK_SECONDS", 0)
    Path("c.csv").write_text("video,start,end,caption\na,0,1,x\n")
    with FileLock(Path("out", guard.LOCK)), pytest.raises(InputError, match="another run is writing"):
        command(*words, "--out", "out")
    assert contents("out") == {}


def test_frames_replace_only_frames():
    command("frames", "A/intro.mp4", "--out", "look", "--steps", 3)
    command("frames", "A/day/walk.mp4", "--out", "look", "--steps", 2)
    assert sorted(contents("look")) == ["000.png", "001.png"]
    Path("look/000.png").write_text("mine")
    before = contents("look")
    with pytest.raises(InputError, match=r"000\.png: is not as Reelcap wrote it"):
        command("frames", "A/intro.mp4", "--out", "look")
    assert contents("look") == before


def test_the_flow_takes_the_commands_folder_but_not_a_users_captions(no_server):
    caption(RUN, "A", *CSV, *SRT, "--out", "A")
    assert len(caption_flow(RUN, "A", "A", write="csv", subtitles="srt", settle_seconds=60)) == 3
    shutil.copy("B/intro.mp4", "A/intro.mp4")  # which has not settled
    assert len(caption_flow(RUN, "A", "A", write="csv", subtitles="srt", settle_seconds=60)) == 2
    assert len(listed("A")) == 3
    Path("B/captions.json").write_text("mine")
    with pytest.raises(InputError, match=r"captions\.json: Reelcap has no record"):
        caption_flow(RUN, "B", "B")


@pytest.mark.parametrize("edited", ["config.toml", "predictions.json", "model/config.toml"])
def test_a_repeated_run_keeps_what_was_edited_or_added(edited, no_server, no_java_path, monkeypatch):
    """The folder is that of a release which recorded no digests."""
    monkeypatch.setenv("PATH", no_java_path)
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)

    def run(**options):
        end_to_end(RUN / "config.toml", "captions.csv", "clips", "runs/sbat", **options)

    mine = [Path("runs/sbat", name) for name in ("tensorboard/step1/notes.txt", "model/notes.txt")]
    for path in mine:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    run()
    with Path("runs/sbat", edited).open("a") as file:
        file.write("\n\n")
    before = contents("runs/sbat")
    with pytest.raises(InputError, match=f"{edited}: is not as Reelcap wrote it"):
        run()
    assert contents("runs/sbat") == before
    run(overwrite=True)
    assert contents("runs/sbat")[edited] == before[edited][:-2]
    assert [path.read_text() for path in mine] == ["mine", "mine"]
