"""What holds for every back end, and the example's way through the commands."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import reelcap
from reelcap.data.errors import InputError
from tests.support.chat_server import chat_server
from tests.support.commands import caption
from tests.support.videos import write_film

ROOT = Path(__file__).parents[4]
EXAMPLE = ["--plugin", ROOT / "examples/backend.py", "--model", "main-colour"]
RED, BLUE = (200, 40, 40), (40, 80, 200)
WATCHER = """
import dataclasses, reelcap

@dataclasses.dataclass(frozen=True)
class Settings:
    prompt: str = "none"
    answer: str = ""

class Watcher(reelcap.Backend):
    frames, short_side = 2, 32

    def __init__(self, settings):
        self.settings = settings

    def caption(self, clips, n_best):
        if self.settings.answer:
            return eval(self.settings.answer)
        return [f"{self.settings.prompt} {min(clip.frames.shape[1:3])} {clip.frame_seconds}" for clip in clips]

SPEC = reelcap.BackendSpec(name="watcher", build=Watcher, settings=Settings)
"""


@pytest.fixture(autouse=True)
def folder(example_plugin, tmp_path, monkeypatch):
    """With a film of two red seconds and two blue ones, and a blue one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REELCAP_CACHE", "cache")
    Path("videos").mkdir()
    for name, colours in {"film": [RED, BLUE], "blue": [BLUE]}.items():
        write_film(
            Path(f"videos/{name}.mp4"), [np.full((50, 48, 64, 3), one, np.uint8) for one in colours], size=(64, 48)
        )
    Path("watcher.py").write_text(WATCHER)


@pytest.fixture
def server():
    with chat_server() as running:
        yield running


@pytest.mark.filterwarnings("ignore:Seeded random weights")
@pytest.mark.parametrize("kind", ["trained", "transformers", "server", "plug-in"])
def test_clips_get_in_a_batch_what_they_get_alone_and_from_the_command(kind, request):
    run = ROOT / "tests/release/b20428d/runs/sbat" if kind == "trained" else None
    named = {
        "trained": dict,
        "transformers": lambda: {"model": request.getfixturevalue("smolvlm"), "overrides": "extract.precision=fp32"},
        "server": lambda: {"server": request.getfixturevalue("server").url},
        "plug-in": lambda: {"plugins": EXAMPLE[1], "model": EXAMPLE[3]},
    }[kind]()
    model = reelcap.load(run, remember=False, **named)
    Path("videos/broken.mp4").touch()

    blue, broken, film = model.caption("videos")
    assert (blue.video.name, broken.caption, film.end_seconds) == ("blue.mp4", None, 4)
    assert [model.caption(one.video)[0].caption for one in (blue, film)] == [blue.caption, film.caption]
    assert [one.start_seconds for one in model.caption("videos/film.mp4", window_seconds=2)] == [0, 2]
    assert not Path("cache/captions").exists()
    flags = {"model": "--model", "overrides": "--set", "server": "--server", "plugins": "--plugin"}
    options = [word for name, value in named.items() for word in (flags[name], value)]
    rows = json.loads(caption(*filter(None, [run]), "videos", "--json", *options).stdout)
    assert [row["caption"] for row in rows] == [blue.caption, film.caption]


def test_the_python_call_and_the_command_remember_for_each_other():
    (film,) = reelcap.load(model="main-colour", plugins=EXAMPLE[1]).caption("videos/film.mp4")
    assert film.caption == "A red scene turns blue."
    assert "1 of 2 videos were captioned before" in caption("videos", *EXAMPLE).stderr


def test_a_back_end_gets_its_settings_and_the_frames_that_it_asks_for_with_their_times():
    model = reelcap.load(model="watcher", plugins="watcher.py", prompt="look")
    assert [one.caption for one in model.caption("videos/film.mp4", window_seconds=2)] == [
        "look 32 [0.5, 1.5]",
        "look 32 [2.5, 3.5]",
    ]
    assert reelcap.load(model="watcher").caption("videos/blue.mp4")[0].caption.startswith("none")
    assert reelcap.load(model="watcher", overrides="watcher.prompt=x").caption("videos/blue.mp4")[0].caption[0] == "x"


@pytest.mark.parametrize(
    "answer", ["None", "[]", "['a', 'b']", "[' ']", "[3]", "[[]]", "str(1)", "[reelcap.Candidate('')]"]
)
def test_an_answer_that_is_no_caption_is_refused_and_not_remembered(answer):
    with pytest.raises(
        InputError,
        match=r"watcher must give a list with an entry for each of 1 clips|watcher, for videos/blue\.mp4: gave",
    ):
        reelcap.load(model="watcher", plugins="watcher.py", overrides=f"watcher.answer={answer}").caption(
            "videos/blue.mp4"
        )
    assert not Path("cache/captions").exists()


def test_a_candidate_becomes_one_line_with_a_plain_number():
    answer = "watcher.answer=[reelcap.Candidate('a' + chr(10) + 'b', clips[0].frames.astype('float32').max() * 0)]"
    (row,) = json.loads(
        caption("videos/blue.mp4", "--plugin", "watcher.py", "--model", "watcher", "--set", answer, "--json").stdout
    )
    assert row["caption"] == "a b" and list(Path("cache/captions").glob("*/*.json"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([*EXAMPLE, "--n-best", 2], "cannot give 2 captions"),
        ([*EXAMPLE, "--explain"], "cannot explain"),
        ([*EXAMPLE, "--prompt", "x"], "takes no prompt"),
        ([*EXAMPLE, "--set", "train.epochs=1"], "allows changes only to"),
        (["--model", "main-colour"], "no such back end.*--plugin"),
        ([ROOT / "tests/release/b20428d/runs/sbat", *EXAMPLE], "a run or --model, not both"),
    ],
)
def test_what_it_cannot_do_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        caption(*options, "videos")


def test_whatever_can_caption_can_be_scored(no_server, no_java_path, monkeypatch):
    monkeypatch.setenv("PATH", no_java_path)
    shutil.copy("videos/blue.mp4", "videos/broken.mp4")
    Path("videos/broken.mp4").write_text("no video")
    rows = [
        "film,0,2,A red scene.",
        "film,1,4,A red scene turns blue.",
        "blue,,,A blue scene.",
        "broken,,,x",
        "gone,,,x",
    ]
    Path("c.csv").write_text("\n".join(["video,start,end,caption,split", *(f"{row},test" for row in rows)]))

    def evaluate(*overrides):
        return reelcap.evaluate(None, "c.csv", "videos", "out", overrides, plugins=EXAMPLE[1], model="main-colour")[""]

    with pytest.raises(InputError, match="1 of 4 test videos failed"):
        evaluate()
    results = evaluate("extract.max_failed=0.5")
    assert results.scores["test"]["ROUGE-L"] == 100
    assert results.videos["test"] == {"expected": 5, "scored": 3, "missing": 1, "failed": 1}
    assert len(list(Path("cache/captions").glob("*/*.json"))) == 2
    assert Path("out/report.html").read_text().count("/9j/") == 3  # how a JPEG begins in base 64
