"""Of a server's captions that release 5643dad remembered, only the wrong ones are paid for again.

`make_answers.py` made them, and lists what the server answered.
"""

import json
import shutil
from pathlib import Path

import pytest

from reelcap.pipeline.captioning import request
from reelcap.pipeline.captioning.backends import server as backend
from reelcap.pipeline.captioning.backends.server_client import ServerClient
from reelcap.pipeline.captioning.request import CaptionRequest
from reelcap.pipeline.settings.backends import CHAT_PROMPT, PLAIN_PROMPT
from tests.support.chat_server import chat_server, completion, prompt_of
from tests.support.commands import caption
from tests.support.videos import panning, write_film

NEW = "A new caption."
CAPTIONS = [
    *("Sure-footed goats climb a cliff.", NEW, "2 dogs play.", NEW, NEW, NEW, NEW),
    *('A sign says "Sorry".', "A cat sleeps.", "A grey wall."),
]


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A mock, which gets all that is meant for the address of that time."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("5643dad-answers"), tmp_path / "released"))
    monkeypatch.setenv("REELCAP_CACHE", "cache")
    with chat_server() as mock:
        mock.reply = lambda request: completion(f"Sure! {NEW}")
        monkeypatch.setattr(backend, "ServerClient", lambda url, seconds: ServerClient(mock.url, seconds))
        yield mock


def rows(*options, videos=("film.mp4", "short.mp4")):
    result = caption(*videos, "--server", Path("url.txt").read_text(), "--window", 1, "--json", *options)
    return json.loads(result.stdout)


@pytest.mark.parametrize(("model", "limits"), [("seer", [512, 4000]), ("thinker", [7777, 4000])])
def test_only_wrong_captions_are_asked_for_again_whatever_the_limit_on_replies(server, model, limits):
    for limit in limits:
        got = rows("--model", model, "--set", f"server.max_tokens={limit}")
        assert [row["caption"] for row in got] == CAPTIONS
        assert [row["prompt"] for row in got] == [CHAT_PROMPT if text == NEW else PLAIN_PROMPT for text in CAPTIONS]
        assert list(map(prompt_of, server.requests)) == [CHAT_PROMPT] * 5


def test_a_wrong_caption_does_not_come_back_when_its_clip_fails_and_nor_does_one_that_was_done_again(server):
    server.reply = lambda request: completion("I can't help with that." if "video" in prompt_of(request) else "Blue.")
    assert [row["caption"] for row in rows("--model", "thinker")] == [text for text in CAPTIONS if text != NEW]
    assert rows("--model", "thinker", "--redo", "predict", videos=["short.mp4"]) == []
    assert rows("--model", "thinker", videos=["short.mp4"]) == []


def test_a_whole_answer_to_a_users_prompt_is_cleaned_at_no_cost(server):
    (row,) = rows("--prompt", "Describe it.", videos=["short.mp4"])
    assert (row["caption"], row["prompt"], server.requests) == ("Grey. It fills the frame.", "Describe it.", [])


def test_shots_are_found_again_and_only_those_that_differ_are_paid_for(server, monkeypatch):
    write_film(Path("shots.mp4"), [panning(2, seed) for seed in range(3)], size=(128, 96))
    arguments = "shots.mp4", "--server", Path("url.txt").read_text(), "--model", "seer", "--scenes", "--json"
    with monkeypatch.context() as released:
        released.setattr(request, "asdict", lambda scenes: vars(scenes) | {"version": request.RELEASED_SCENES_VERSION})
        released.setattr(CaptionRequest, "cutting_of", lambda request, video: ((0.0, 2.0), (2.0, 6.0)))
        caption(*arguments)
    server.requests.clear()
    server.reply = lambda request: completion("Again.")
    for _ in range(2):
        assert [row["caption"] for row in json.loads(caption(*arguments).stdout)] == [NEW, "Again.", "Again."]
        assert len(server.requests) == 2
