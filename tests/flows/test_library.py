"""`caption` on a folder, as a command and as a flow."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from reelcap.data.datasets.dataset import load_dataset
from reelcap.data.errors import InputError
from reelcap.flows.caption import caption as caption_flow
from reelcap.pipeline.captioning import loaded_backend
from reelcap.pipeline.captioning.backends.trained import TrainedBackend
from reelcap.pipeline.captioning.driver import in_groups
from reelcap.pipeline.devices import gpus
from tests.support.browser import chromium_page
from tests.support.commands import caption, command
from tests.support.videos import panning, write_film, write_video

FORMULA = '=HYPERLINK("x"), then <b>猫</b>'
EVERY_FORM = ["--write", "csv", "--write", "jsonl", "--write", "txt"]


@pytest.fixture
def library(copied, first_run):
    for number, name in enumerate(["-a.mp4", "day 1/b.mp4", "day 2/b.mp4", "day 2/b.mov"]):
        Path("library", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(first_run / f"videos/clip0{number}.mp4", Path("library", name))
    return Path("library")


@pytest.fixture
def searched(monkeypatch):
    """The videos of each search. Every caption becomes a formula."""
    batches, search = [], TrainedBackend.caption

    def watched(backend, clips, n_best):
        batches.append([clip.path.name for clip in clips])
        return [[replace(best, text=FORMULA)] for best, *_ in search(backend, clips, n_best)]

    monkeypatch.setattr(TrainedBackend, "caption", watched)
    monkeypatch.setattr(loaded_backend, "BATCH_SECONDS", 1e9)
    return batches


def files_under(folder):
    return {str(path.relative_to(folder)) for path in Path(folder).rglob("[!.]*") if path.is_file()}


def test_what_is_written_is_read_back_and_a_formula_stays_text(copied, library, searched):
    videos = files_under(library)
    assert caption(copied, library, *EVERY_FORM).exit_code == 0
    assert searched == [["-a.mp4", "b.mp4", "b.mov", "b.mp4"]]
    assert files_under(library) == videos
    texts = {"-a.txt", "day 1/b.txt", "day 2/b.mp4.txt", "day 2/b.mov.txt"}
    assert files_under("captions") == {"captions.csv", "captions.jsonl", *texts}
    with Path("captions/captions.csv").open(encoding="utf-8-sig") as file:
        header, first, *_ = csv.reader(file)
    assert (header, first[:2]) == (["video", "caption", "row_id"], ["library/-a.mp4", f"'{FORMULA}"])
    for written in ("captions/captions.csv", "captions/captions.jsonl", "captions"):
        clips = load_dataset([Path(written)], library).clips.values()
        assert {str(clip.path.relative_to(library)): clip.captions for clip in clips} == dict.fromkeys(
            videos, (FORMULA,)
        )


def test_a_stopped_command_goes_on_and_new_videos_cost_only_themselves(copied, library, searched, monkeypatch):
    options = [copied, library, "--write", "jsonl", "--set", "extract.group_size=2", "--json"]
    with monkeypatch.context() as changed:
        working = TrainedBackend.caption
        changed.setattr(TrainedBackend, "caption", lambda *given: working(*given) if not searched else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            caption(*options)
    assert len(Path("captions/captions.jsonl").read_text().splitlines()) == 2
    assert "2 of 4 videos were captioned before" in caption(*options).stderr
    write_video(library / "new.mp4", seed=50)
    (library / "-a.mp4").rename(library / "moved.mp4")
    rows = json.loads(caption(*options).stdout)
    assert searched == [["-a.mp4", "b.mp4"], ["b.mov", "b.mp4"], ["new.mp4"]]
    assert [json.loads(line) for line in Path("captions/captions.jsonl").read_text().splitlines()] == rows
    assert [Path(row["video"]).name for row in rows] == ["b.mp4", "b.mov", "b.mp4", "moved.mp4", "new.mp4"]

    for change in (["--set", "search.beam=2"], ["--redo", "predict"], ["--n-best", 2]):
        searched.clear()
        caption(copied, library / "new.mp4", *change)
        assert searched == [["new.mp4"]]
    for record in Path("cache/captions").glob("*/*.json"):
        record.write_text(record.read_text().replace("HYPER", "SUPER"))
    assert FORMULA in caption(copied, library / "new.mp4").stdout
    command("cache", "prune", "--older-than", 0)
    assert json.loads(command("cache", "--json").stdout)["captioned_videos"] == 0


def test_corrections_and_the_users_own_files_are_never_replaced(copied, library):
    (library / "-a.txt").write_text("mine")
    options = [copied, library, "--write", "txt", "--write", "csv", "--subtitles", "vtt", "--out", library]
    assert "may hold your own work (1): -a.txt" in caption(*options).stderr
    for name in ("day 1/b.txt", "day 1/b.reelcap.vtt", "captions.csv"):
        (library / name).write_text("corrected")
    with pytest.raises(InputError, match=r"captions\.csv: has lost its column"):
        caption(*options)
    (library / "captions.csv").rename("corrected.csv")
    assert "(3)" in caption(*options).stderr
    kept = [library / name for name in ("-a.txt", "day 1/b.txt", "day 1/b.reelcap.vtt")]
    assert [path.read_text() for path in kept] == ["mine", "corrected", "corrected"]
    caption(*options, "--overwrite")
    assert not {path.read_text() for path in kept} & {"mine", "corrected"}


@pytest.mark.parametrize("written", ["out/captions.csv", "out/captions.jsonl", "out/film.txt", "out"])
def test_timed_captions_are_read_back_and_become_subtitles(copied, searched, written):
    write_video(Path("film.mp4"), seconds=4)
    caption(copied, "film.mp4", "--window", 2, *EVERY_FORM, "--out", "out")
    if written.endswith(".txt"):  # one such file is known by the video beside it
        shutil.copy("film.mp4", "out")
    clips = load_dataset([Path(written)], None).clips.values()
    assert [(clip.span, clip.captions) for clip in clips] == [((0, 2), (FORMULA,)), ((2, 4), (FORMULA,))]
    command("subtitles", written, "--subtitles", "vtt", "--out", "subtitles")
    [cue] = load_dataset([Path("subtitles/film.reelcap.vtt")], None).clips.values()
    assert (cue.id, cue.span, cue.captions) == ("film", (0, 4), (FORMULA,))


def test_each_shot_gets_a_caption_a_cue_and_a_card(copied, searched):
    write_film(Path("film.mp4"), [panning(seconds, seed) for seed, seconds in enumerate([2, 0.4, 1.6, 5])])
    options = ["--scenes", "--set", "scenes.max_seconds=3", "--subtitles", "srt", "--out", "out", "--json"]
    rows = json.loads(caption(copied, "film.mp4", *options).stdout)
    assert [(row["start"], row["end"]) for row in rows] == [(0, 2.4), (2.4, 4), (4, 6.5), (6.5, 9)]
    assert Path("out/film.reelcap.srt").read_text().startswith("1\n00:00:00,000 --> 00:00:09,000\n=HYPER")
    with pytest.raises(InputError, match="not both"):
        caption(copied, "film.mp4", "--scenes", "--window", 2)
    with pytest.raises(InputError, match="window of 0 s"):
        caption(copied, "film.mp4", "--window", 0)
    with chromium_page() as page:
        page.goto(Path("out/library.html").absolute().as_uri())
        assert page.locator(".caption").all_inner_texts() == [FORMULA] * 4
        assert page.locator(".card b").nth(2).inner_text() == "0:04.0 to 0:06.5"
        assert page.locator(".card img").first.evaluate("image => image.naturalWidth") == 6 * 120
        page.fill("#search", "dog")
        assert page.locator("#count").inner_text() == "0 of 4 clips"


@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_the_flow_gives_the_commands_results_and_does_only_what_is_new(copied, library, no_server, jobs):
    def records():
        return {path: path.stat().st_mtime_ns for path in Path("cache/captions").glob("*/*.json")}

    (library / "empty.mp4").touch()
    overrides = ["extract.group_size=2", f"machine.jobs={jobs}"]
    rows = caption_flow(copied, library, Path("out"), overrides=overrides, write="csv")
    assert rows == json.loads(caption(copied, library, "--json", "--cache", "another").stdout)
    assert rows == json.loads(Path("out/captions.json").read_bytes())
    assert "empty file" in Path("out/library.html").read_text()
    before = records()
    write_video(library / "new.mp4", seed=50)
    assert len(caption_flow(copied, library, Path("out"), overrides=overrides, write="csv")) == 5
    assert (len(before), len(records().items() - before.items())) == (4, 1)
    assert len(Path("out/captions.csv").read_text().splitlines()) == 6


def test_subtitles_say_whose_they_are_and_never_replace_a_corrected_file(first_run, tmp_path):
    for name, number in {"day1/a": 0, "day2/a": 1, "day2/b": 2}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(first_run / f"videos/clip0{number}.mp4", tmp_path / f"{name}.mp4")
    (tmp_path / "day2/b.reelcap.srt").write_text("corrected")
    said = caption(first_run / "out", tmp_path, "--subtitles", "srt", "--out", tmp_path, "--cache", tmp_path / "cache")
    written = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.srt"))
    assert written == ["day1/a.reelcap.srt", "day2/a.reelcap.srt", "day2/b.reelcap.srt"]
    assert (tmp_path / "day2/b.reelcap.srt").read_text() == "corrected" and "Kept" in said.stderr


def test_the_command_waits_for_a_gpu_unless_every_caption_is_remembered(copied, library, searched, monkeypatch):
    locks, waits = [None, None, SimpleNamespace(release=lambda: None)], []
    card = SimpleNamespace(visible="", try_lock=lambda: locks.pop(0))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(gpus, "gpus_for", lambda device: [card] * (device != "cpu"))
    monkeypatch.setattr(gpus, "POLL_SECONDS", 0)
    monkeypatch.setattr(gpus.log, "warning", lambda message: waits.append((message, len(searched))))
    for _ in range(2):
        assert caption(copied, library).exit_code == 0
    assert (waits, locks) == ([(gpus.ALL_TAKEN, 0)], [])


def test_groups_of_a_large_library_grow():
    assert [len(group) for group in in_groups(range(7000))] == [64, 64, 128, 256, 512, 1024, 2048, 2048, 856]
