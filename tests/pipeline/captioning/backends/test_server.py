"""Captioning through a server: a mock for its faults, and llama.cpp's own."""

import json
import socket
import threading
import time
from pathlib import Path

import httpx
import numpy as np
import pytest
import tenacity

import reelcap
from reelcap.data.errors import InputError
from reelcap.pipeline.captioning.backends.server import ServerBackend
from reelcap.pipeline.captioning.backends.server_retries import Retries
from reelcap.pipeline.tools.fetch import fetch_all
from tests.support.chat_server import (
    chat_server,
    colour_of,
    completion,
    describe,
    gemini_limit,
    ollama_with_qwen,
    openai_reasoning_model,
    pictures_in,
    prompt_of,
)
from tests.support.commands import caption, command
from tests.support.llama_server import LACKING, converted, llama_server
from tests.support.videos import panning, write_film

KEY = "sk-only-for-this-server"
COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}


def shot(colour):
    return np.full((25, 48, 64, 3), COLOURS[colour], np.uint8)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Beside a folder with a video of each colour. Retries do not wait."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REELCAP_CACHE", "cache")
    monkeypatch.delenv("REELCAP_SERVER_KEY", raising=False)
    Path("videos").mkdir()
    for colour in COLOURS:
        write_film(Path(f"videos/{colour}.mp4"), [shot(colour)], size=(64, 48))
    with chat_server() as running:
        running.waits = []
        monkeypatch.setattr(tenacity.Retrying.__init__, "__defaults__", _sleeping(running.waits.append))
        yield running


def _sleeping(sleep):
    return (sleep, *tenacity.Retrying.__init__.__defaults__[1:])


def captions(server, *options, videos="videos"):
    result = caption(videos, "--server", server.url, "--json", *options)
    return result, [row["caption"] for row in json.loads(result.stdout)]


def test_the_request_is_the_portable_one_and_the_outputs_say_who_answered(server):
    write_film(Path("film.mp4"), [panning(1, seed) for seed in range(5)])
    result, _ = captions(server, "--frames", 2, "--prompt", 'Say <b>"what"</b>.', "--out", "out", videos="film.mp4")
    ((message,),) = [request.pop("messages") for request in server.requests]
    assert server.requests == [{"model": "seer", "max_tokens": 512, "temperature": 0}]
    assert [part["type"] for part in message["content"]] == ["image_url", "image_url", "text"]
    (row,) = json.loads(result.stdout)
    assert (row["model"], row["prompt"], message["content"][2]["text"]) == ("seer", *['Say <b>"what"</b>.'] * 2)
    assert "Written by seer, which was asked “Say &lt;b&gt;" in Path("out/library.html").read_text()


def test_requests_run_at_once_and_captions_keep_their_videos(server):
    together = threading.Barrier(3, timeout=30)
    server.reply = lambda request: (together.wait(), describe(request))[1]
    assert captions(server)[1] == ["A blue scene.", "A green scene.", "A red scene."]


def test_captions_are_remembered_by_model_prompt_and_frames(server):
    def asks(*options):
        server.requests.clear()
        captions(server, *options, videos="videos/red.mp4")
        return len(server.requests)

    assert (asks(), asks("--model", "seer", "--set", "server.requests=1")) == (1, 0)
    assert (asks("--model", "other"), asks("--prompt", "Say."), asks("--frames", 7)) == (1, 1, 1)
    server.models = [{"id": "swapped"}]
    assert asks() == 1


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        (completion("<think>Is it? Yes.</think>\n A cat sits. It is grey."), "A cat sits."),
        (completion("Hmm. So.</think>A cat sits", reasoning="x"), "A cat sits."),
        (completion([{"type": "thinking"}, {"type": "text", "text": "A cat sits."}]), "A cat sits."),
        (completion("A cat \ud83dsits."), "A cat sits."),
    ],
)
def test_thoughts_and_further_sentences_are_left_out(server, reply, text):
    server.reply = lambda request: reply
    assert captions(server, videos="videos/red.mp4")[1] == [text]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (completion(""), "wrote nothing"),
        (completion(None), "wrote nothing"),
        (completion(" ... "), "wrote nothing"),
        (completion("A man is holding a", "length"), "cut off at 512 tokens"),
        (completion("Okay, they want a sentence. Let me look. The", "length"), "cut off"),
        (completion(None, "length", reasoning_content="Let me"), "cut off at 512 tokens"),
        (completion("<think>It is red. So", "length"), "cut off"),
        (completion("<think>It is red.</think>"), "only its thoughts"),
        (completion("", reasoning="It is red."), "only its thoughts"),
        (completion("I cannot", "content_filter"), "withheld its reply (content_filter)"),
        ((200, "<html>Sign in</html>"), "no chat completion: <html>Sign in"),
        ((400, {"error": {"message": "Unsafe picture"}}), "answers 400: Unsafe picture"),
        ((500, "Crashed"), "answers 500: Crashed"),
        (None, "does not answer"),
    ],
)
def test_a_bad_reply_fails_its_clip_alone_and_is_asked_for_again(server, reply, cause):
    server.reply = lambda request: reply if colour_of(request) == "green" else describe(request)
    result, texts = captions(server)
    assert (result.exit_code, texts) == (2, ["A blue scene.", "A red scene."])
    assert cause in " ".join(result.stderr.partition("green.mp4: no caption, since")[2].split())
    server.reply, server.requests[:] = describe, []
    assert captions(server)[1][1] == "A green scene." and len(server.requests) == 1


def test_a_clip_that_fails_when_all_is_done_again_does_not_get_its_old_caption_back(server):
    captions(server)
    server.reply = lambda request: completion("" if colour_of(request) == "green" else "New.")
    captions(server, "--redo", "predict")
    server.reply = lambda request: completion("Newer.")
    assert captions(server)[1] == ["New.", "Newer.", "New."]


def test_a_prompt_that_most_clips_have_no_answer_to_stops_nothing(server):
    write_film(Path("film.mp4"), map(shot, ["blue"] * 4 + ["red"]), size=(64, 48))
    is_asked = lambda request: request["messages"][0]["content"][-1]["text"] == "Copy."  # noqa: E731
    server.reply = lambda request: (
        completion("") if is_asked(request) and colour_of(request) == "blue" else describe(request)
    )
    assert captions(server, "--window", 1, "--prompt", "Copy.", videos="film.mp4")[1] == ["A red scene."]


def test_of_a_film_only_the_shot_that_failed_is_asked_for_again(server):
    write_film(Path("film.mp4"), map(shot, ["red", "green", "red"]), size=(64, 48))
    server.reply = lambda request: completion("") if colour_of(request) == "green" else describe(request)
    result, texts = captions(server, "--window", 1, videos="film.mp4")
    assert texts == ["A red scene."] * 2 and "no caption from 1.0 s" in result.stderr
    server.reply, server.requests[:] = describe, []
    assert captions(server, "--window", 1, videos="film.mp4")[1] == ["A red scene.", "A green scene.", "A red scene."]
    assert len(server.requests) == 1 and not list(Path("cache").rglob("*.begun.json"))


def test_a_busy_server_is_waited_for_as_long_as_it_asks(server):
    replies = iter([(429, "Slow down", {"Retry-After": 7}), (503, "Queue full"), None, completion("A cat.")])
    server.reply = lambda request: next(replies)
    assert (captions(server, videos="videos/red.mp4")[1], server.waits) == (["A cat."], [7, 2, 4])


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, {"error": {"message": "No key"}}), "401: No key. Put its key in REELCAP_SERVER_KEY"),
        ((404, {"error": "model 'seer' not found"}), "404: model 'seer' not found. Check --server and --model"),
        ((500, {"error": {"message": "image input is not supported"}}), "500: image input is not supported"),
        ((400, {"message": "At most 1 image(s)"}), r"400: At most 1 image\(s\)\. .* lower --frames"),
        (completion(None, "length", reasoning="Let me"), "gives no captions, since .* server.max_tokens|cut off"),
    ],
)
def test_a_server_that_refuses_everything_stops_the_run_early(server, reply, message):
    write_film(Path("film.mp4"), [panning(0.2, seed, rate=5) for seed in range(200)], rate=5, size=(64, 48))
    server.reply = lambda request: reply
    with pytest.raises(InputError, match=f"^{server.url}: .*({message})"):
        captions(server, "--window", 0.5, "--set", "server.requests=1", videos="film.mp4")
    assert len({json.dumps(request) for request in server.requests}) <= 8 + 1  # one call's of the 80 clips, and a check


def test_a_server_that_is_down_is_named_at_once_unless_all_is_remembered(server):
    with chat_server() as gone:
        captions(gone, "--model", "seer", videos="videos/red.mp4")
    with socket.socket() as taken:  # so that nothing else can come to listen there
        taken.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        taken.bind(("127.0.0.1", int(gone.url.split(":")[2].removesuffix("/v1"))))
        assert captions(gone, "--model", "seer", videos="videos/red.mp4")[1] == ["A red scene."]
        with pytest.raises(InputError, match=f"{gone.url}: the server does not answer .*refused"):
            captions(gone, "--model", "seer")
    assert not server.waits


def test_frames_and_the_key_go_to_the_named_address_alone(server, monkeypatch):
    with chat_server() as other:
        elsewhere = other.url.removesuffix("/v1")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        for name, value in {
            "OPENAI_API_KEY": "sk-other",
            "OPENAI_BASE_URL": other.url,
            "http_proxy": elsewhere,
        }.items():
            monkeypatch.setenv(name, value)
        captions(server, videos="videos/red.mp4")
        assert not any("Authorization" in headers for headers in server.headers)
        monkeypatch.setenv("REELCAP_SERVER_KEY", KEY)
        server.reply = lambda request: (307, "", {"Location": f"{other.url}/chat/completions"})
        with pytest.raises(InputError, match=f"307: it points to {other.url}.*, where nothing is sent"):
            captions(server)
        assert (other.headers, other.requests, server.headers[-1]["Authorization"]) == ([], [], f"Bearer {KEY}")


def test_the_key_is_in_no_file_or_message_though_the_server_repeats_it(server, no_server, no_java_path, monkeypatch):
    monkeypatch.setenv("REELCAP_SERVER_KEY", KEY)
    monkeypatch.setenv("PATH", no_java_path)
    server.reply = lambda request: (400, f"Bearer {KEY}") if colour_of(request) == "green" else describe(request)
    result, _ = captions(server, "--out", "out", "--write", "jsonl")
    write_film(Path("videos/film.mp4"), map(shot, COLOURS), size=(64, 48))
    rows = [f"film,{at},{at + 1},A {colour} scene.,test" for at, colour in enumerate(COLOURS)]
    Path("c.csv").write_text("\n".join(["video,start,end,caption,split", *rows]))
    scored = reelcap.evaluate(None, "c.csv", "videos", "scored", "extract.max_failed=0.5", server=server.url)[""]
    assert (scored.scores["test"]["ROUGE-L"], list(scored.failed)) == (100, ["film@1-2"])
    assert any(note.startswith("This is seer, with no training") for note in scored.notes)
    written = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert b"Bearer [key]" in written and KEY.encode() not in written + result.output.encode()


@pytest.mark.parametrize(
    ("url", "message"),
    [
        (f"http://me:{KEY}@127.0.0.1/v1", "no password and no query"),
        (f"http://127.0.0.1/v1?key={KEY}", "no password and no query"),
        ("127.0.0.1:8000", "an address such as"),
        ("file:///tmp", "an address such as"),
    ],
)
def test_an_address_with_a_key_or_without_a_scheme_is_refused_unrepeated(server, url, message):
    for call in (
        lambda: caption("videos", "--server", url),
        lambda: command("evaluate", "--videos", "videos", "--captions", "c.csv", "--server", url),
        lambda: reelcap.caption(None, "videos", server=url),
    ):
        with pytest.raises(InputError, match=message) as refusal:
            call()
        assert KEY not in str(refusal.value)


@pytest.mark.parametrize("ending", ["", "/", "/v1/", "/v1/chat/completions"])
def test_the_address_is_taken_as_people_copy_it(server, ending):
    model = reelcap.load(server=server.url.removesuffix("/v1") + ending)
    assert model.caption("videos/red.mp4")[0].caption == "A red scene."


def test_what_a_server_cannot_tell_or_do_is_said(server):
    server.models = [{"id": "a", "owned_by": "library"}, {"id": "b", "owned_by": "library"}]
    with pytest.raises(InputError, match=r"has 2 models, such as a, b\. Name one with --model"):
        captions(server)
    assert "Ollama drops the first frames" in captions(server, "--model", "a", "--frames", 8)[0].stderr
    for options, message in [(["--n-best", 2], "cannot give 2"), (["--set", "search.beam=2"], "its own search")]:
        with pytest.raises(InputError, match=message):
            captions(server, "--model", "a", *options)


def film_of_five_shots():
    write_film(Path("film.mp4"), [panning(1, seed) for seed in range(5)], size=(64, 48))


def test_a_server_is_told_that_the_frames_are_one_video_and_its_chatter_is_left_out(server):
    answers = {"blue": "Sure! A dog runs.", "green": "I'm sorry, I can't help with that.", "red": "1. A man\x07 cooks."}
    server.reply = lambda request: completion(answers[colour_of(request)])
    result, texts = captions(server)
    assert (result.exit_code, texts) == (2, ["A dog runs.", "A man cooks."])
    assert "green.mp4: no caption, since the model refused" in " ".join(result.stderr.split())
    (prompt,) = set(map(prompt_of, server.requests))
    assert "one video" in prompt and "caption alone" in prompt and json.loads(result.stdout)[0]["prompt"] == prompt


def test_fields_that_a_reasoning_model_refuses_are_changed_once(server):
    server.reply = openai_reasoning_model
    result, texts = captions(server, "--set", "server.requests=1")
    assert texts == ["A blue scene.", "A green scene.", "A red scene."] and "may vary" in result.stderr
    assert len(server.requests) == 2 + 3 and server.requests[-1].keys() == {
        "model",
        "messages",
        "max_completion_tokens",
    }
    assert captions(server, "--redo", "predict")[1] == texts  # with several refusals at once


def test_users_add_and_remove_fields_and_those_are_part_of_the_key(server):
    def fields(*extra):
        server.requests.clear()
        captions(server, *(f"--set=server.extra{one}" for one in extra), videos="videos/red.mp4")
        return [{name: request[name] for name in request.keys() - {"model", "messages"}} for request in server.requests]

    expected = {"max_tokens": 512, "reasoning_effort": "none", "kwargs": {"thinking": False, "n": 2}}
    assert fields(".reasoning_effort=none", ".kwargs.thinking=false", ".kwargs.n=2", ".temperature=null") == [expected]
    assert fields('={"temperature": null, "kwargs": {"n": 2, "thinking": false}, "reasoning_effort": "none"}') == []
    assert fields() == [{"max_tokens": 512, "temperature": 0}]
    for extra, message in [("=none", "give a JSON object"), ("={a:1}", "not valid JSON"), (".model=x", "Use --model")]:
        with pytest.raises(InputError, match=message):
            fields(extra)


def test_a_higher_limit_on_replies_asks_only_for_those_that_were_cut_off(server):
    server.reply = lambda request: (
        completion("Hm", "length")
        if colour_of(request) == "green" and request["max_tokens"] < 600
        else describe(request)
    )
    assert len(captions(server)[1]) == 2
    server.requests.clear()
    assert len(captions(server, "--set", "server.max_tokens=4000")[1]) == 3 and len(server.requests) == 1


def test_frames_that_overflow_ollamas_context_are_fewer_unless_more_were_asked_for(server):
    film_of_five_shots()
    server.reply = ollama_with_qwen
    for _ in range(2):  # the second time, from the cache
        result, _ = captions(server, videos="film.mp4")
        assert json.loads(result.stdout)[0]["frames"] == 3 and "from at most 3 frames" in result.stderr
    assert list(map(pictures_in, server.requests)) == [4, 3]
    with pytest.raises(InputError, match=r"exceeds the available context size .* lower --frames"):
        captions(server, "--frames", 5, videos="film.mp4")


@pytest.mark.parametrize(
    ("limit", "waits"),
    [(gemini_limit("Minute", 58.4), [59] * 2), ((429, "Slow down"), [1, 2, 4, 8, 16, 32] * 2)],
)
def test_a_limit_by_the_minute_is_waited_out(server, limit, waits):
    answered_at = [-60]

    def one_a_minute(request):
        if sum(server.waits) - answered_at[-1] < 58.4:
            return limit
        answered_at.append(sum(server.waits))
        return describe(request)

    server.reply = one_a_minute
    assert (len(captions(server, "--set", "server.requests=1")[1]), server.waits) == (3, waits)


def test_a_request_keeps_waiting_while_others_take_its_turns(server):
    retries = Retries(server.url)
    limited = httpx.HTTPStatusError("", request=None, response=httpx.Response(429))

    def call():
        if sum(server.waits) > 1000:
            return "answered"
        retries.call(lambda: "another")
        raise limited

    assert retries.call(call) == "answered"


@pytest.mark.parametrize(
    ("limit", "waited"),
    [(gemini_limit("Day", 20), 0), ((429, {"error": {"code": "insufficient_quota"}}), 0), ((429, "No"), 183)],
)
def test_a_limit_that_lasts_ends_the_run_with_no_test_of_the_server(server, limit, waited):
    server.reply = lambda request: limit
    with pytest.raises(InputError, match=r"429: [^\[]*Its limit is reached"):
        captions(server, videos="videos/red.mp4")
    assert sum(server.waits) == waited and set(map(colour_of, server.requests)) == {"red"}


@pytest.mark.parametrize("stop", [InputError, KeyboardInterrupt])
def test_replies_that_are_on_their_way_when_a_run_stops_are_not_paid_for_again(server, stop, monkeypatch):
    all_sent = threading.Barrier(3, timeout=30)
    stopping = threading.Event()

    def reply(request):
        all_sent.wait()
        if colour_of(request) == "blue":  # the first video
            return gemini_limit("Day", 20)
        stopping.wait(30)
        time.sleep(0.1)
        return describe(request)

    def end_the_run(*_):
        stopping.set()
        raise stop()

    server.reply = reply
    monkeypatch.setattr(ServerBackend, "_require_working", end_the_run)
    with pytest.raises(stop):
        reelcap.load(server=server.url).caption("videos")
    assert len(list(Path("cache").rglob("*.replies.jsonl"))) == 2
    server.reply, server.requests[:] = describe, []
    assert captions(server)[1] == ["A blue scene.", "A green scene.", "A red scene."]
    assert list(map(colour_of, server.requests)) == ["blue"] and not list(Path("cache").rglob("*.replies.jsonl"))


@pytest.mark.parametrize(
    ("said", "advice"),
    [("API key not valid. Please pass a valid API key.", "Put its key in"), ("Unknown field: colour.", "colour.$")],
)
def test_fewer_frames_are_not_advised_for_another_fault(server, said, advice):
    film_of_five_shots()
    server.reply = lambda request: (400, [{"error": {"code": 400, "message": said}}])
    with pytest.raises(InputError, match=f"400: {said[:10]}.*{advice}"):
        captions(server, videos="film.mp4")


def test_a_dry_run_sends_nothing(server, monkeypatch):
    monkeypatch.setenv("REELCAP_SERVER_KEY", KEY)
    captions(server, videos="videos/red.mp4")
    server.headers.clear()
    unnamed, named = (
        json.loads(caption("videos", "--server", server.url, "--dry-run", "--json", *options).stdout)
        for options in ([], ["--model", "seer"])
    )
    assert server.headers == [] and (unnamed["to_caption"], named["to_caption"]) == (3, 2)
    assert "--model" in unnamed["notes"][-1]


@pytest.mark.parametrize(
    ("models", "warns"),
    [
        ([{"id": "other"}], True),
        ([{"id": "other", "aliases": ["a"]}], False),
        ([{"id": "a", "status": {"value": "loaded"}}, {"id": "b", "status": {"value": "unloaded"}}], False),
    ],
)
def test_llama_cpp_is_suspected_only_of_a_model_that_it_does_not_list(server, models, warns):
    server.models = [model | {"owned_by": "llamacpp"} for model in models]
    assert ("may answer in place of" in captions(server, "--model", "a", videos="videos/red.mp4")[0].stderr) == warns


@pytest.mark.slow
@pytest.mark.skipif(bool(LACKING), reason=LACKING)
def test_llama_server_itself(server, tmp_path, monkeypatch):
    fetched = fetch_all("pretrained", [], tmp_path, "HuggingFaceTB/SmolVLM2-256M-Video-Instruct")
    if fetched.failures:
        pytest.skip(f"the hub does not serve it here: {fetched.failures[0]}")
    model, tower = converted(fetched.files[0][1], tmp_path)
    with llama_server("--model", model, "--mmproj", tower, "--ctx-size", 2048, "--api-key", KEY) as server.url:
        with pytest.raises(InputError, match=r"401: Invalid API Key\. Put its key in REELCAP_SERVER_KEY"):
            captions(server, videos="videos/red.mp4")
        monkeypatch.setenv("REELCAP_SERVER_KEY", KEY)
        result, texts = captions(server, "--prompt", "What colour is this? Answer briefly.", videos="videos/red.mp4")
        assert "red" in texts[0].lower() and json.loads(result.stdout)[0]["model"].endswith("smolvlm.gguf")
    with llama_server("--model", model) as server.url, pytest.raises(InputError, match=r"500: image input .*mmproj"):
        captions(server)
