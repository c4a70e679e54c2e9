"""The commands as a user types them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from reelcap.data.errors import InputError
from reelcap.flows.cli.app import spread_captions
from reelcap.pipeline.library.subtitles import subtitles
from tests.support.commands import caption, captioned
from tests.support.videos import write_video


def reelcap(*arguments, **options):
    command = [Path(sys.executable).with_name("reelcap"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PREFECT_API_URL": ""}, **options)


def test_caption_repeats_the_runs_predictions(copied, first_run):
    found = json.loads(caption(copied, first_run / "videos", "--json").stdout)
    expected = json.loads((copied / "predictions.json").read_bytes())
    assert found[10:] == [
        {"video": str(first_run / "videos" / f"{p['image_id']}.mp4"), "caption": p["caption"], "model": "sbat of run"}
        for p in expected
    ]


def test_an_unreadable_video_is_named_and_the_others_are_captioned(copied, first_run):
    Path("[red]bad.mp4").write_text("<html>")
    result = caption(copied, "[red]bad.mp4", first_run / "videos" / "clip01.mp4", "--json")
    assert (result.exit_code, len(json.loads(result.stdout))) == (2, 1)
    assert result.stderr.splitlines()[-1].startswith("[red]bad.mp4: not a video")


def test_n_best_captions_come_with_falling_probabilities(copied, first_run):
    [result] = captioned(copied, [first_run / "videos" / "clip01.mp4"], n_best=7)
    probabilities = [candidate.probability for candidate in result.candidates]
    assert len({candidate.text for candidate in result.candidates}) == 7
    assert probabilities == sorted(probabilities, reverse=True)
    assert 0 < sum(probabilities) <= 1


def test_a_long_video_gets_subtitles_and_a_picture_for_each_window(copied, tmp_path):
    video = write_video(tmp_path / "long.mp4", seconds=3, sound=True, seed=1)
    windows = json.loads(caption(copied, video, "--window", 1, "--subtitles", "srt", "--explain", "--json").stdout)
    assert [(window["start"], window["end"]) for window in windows] == [(0, 1), (1, 2), (2, 3)]
    cues = [(window["start"], window["end"], window["caption"]) for window in windows]
    assert Path("captions/long.reelcap.srt").read_text() == subtitles(cues, "srt")
    assert [Image.open(window["picture"]).format for window in windows] == ["PNG"] * 3


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.json", '{"version": 5}', "newer Reelcap"),
        ("model.json", "", "damaged"),
        ("weights.safetensors", "x", "damaged"),
    ],
)
def test_a_model_that_cannot_be_read_is_named(copied, first_run, name, content, message):
    (copied / "model" / name).write_text(content)
    with pytest.raises(InputError, match=message):
        captioned(copied, [first_run / "videos"])


def test_several_caption_files_may_follow_one_option():
    assert (
        " ".join(spread_captions(["run", "x", "--captions", "a", "b", "--out", "o", "y"]))
        == "run x --captions a --captions b --out o y"
    )


def test_bad_input_gives_status_2_and_one_line(tmp_path):
    result = reelcap("run", "laptop-sbat", "--captions", "a.csv", "--out", tmp_path, "--set", "step=3")
    assert (result.returncode, result.stderr) == (2, "--set: there is no setting 'step'. Did you mean steps?\n")


@pytest.mark.slow
def test_extract_prints_json_alone_beside_the_users_own_modules(tiny, tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("models.py", "data/__init__.py"):
        (tmp_path / name).write_text("raise SystemExit('the wrong module')")
    write_video(tiny.videos / "new.mp4", seed=70)
    (tiny.videos / "empty.mp4").touch()
    result = reelcap(
        "extract",
        tiny.preset,
        "--videos",
        "copy/videos",
        "--cache",
        tiny.cache,
        "--json",
        cwd=tmp_path,
    )
    found = json.loads(result.stdout)
    assert (found["extracted"], found["cached"], [Path(f["video"]).name for f in found["failed"]]) == (
        1,
        12,
        ["empty.mp4"],
    )
    assert "Traceback" not in result.stderr


@pytest.mark.slow
def test_a_cached_run_loads_no_torch_and_reads_no_video(tiny):
    tiny.run()
    script = """
import sys
from reelcap.flows.cli.app import main
sys.addaudithook(lambda event, args: event == "open" and str(args[0]).endswith(".mp4") and print("READ", args[0]))
try:
    main()
finally:
    print("torch loaded:", "torch" in sys.modules)
"""
    arguments = [
        "run",
        tiny.preset,
        "--videos",
        tiny.videos,
        "--captions",
        tiny.captions,
        "--out",
        tiny.out,
        "--cache",
        tiny.cache,
    ]
    environment = os.environ | {"PREFECT_API_URL": ""}
    printed = subprocess.check_output([sys.executable, "-c", script, *map(str, arguments)], env=environment, text=True)
    assert "CIDEr" in printed
    assert "READ" not in printed
    assert printed.endswith("torch loaded: False\n")


def test_a_picture_never_replaces_the_users_own_and_a_bad_folder_is_refused_first(copied, first_run):
    video = first_run / "videos" / "clip01.mp4"
    Path("clip01.png").write_text("mine")
    [result] = json.loads(caption(copied, video, "--explain", "--out", ".", "--json").stdout)
    assert (result["picture"], Path("clip01.png").read_text()) == ("clip01.reelcap.png", "mine")
    with pytest.raises(InputError, match=r"clip01\.png: is a file"):
        caption(copied, video, "--subtitles", "srt", "--out", "clip01.png/inside")


def test_a_file_name_that_is_not_utf_8_is_printed_as_valid_json():
    script = "from reelcap.flows.cli.options import print_json; print_json('caf\\udce9.mp4')"
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONIOENCODING": "utf-8"})
    assert os.fsencode(json.loads(printed.decode())) == b"caf\xe9.mp4"
