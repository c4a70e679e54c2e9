"""Speech: where utterances begin and end, and the way of their words into every output."""

import json
from pathlib import Path

import numpy as np
import pytest

import reelcap
from reelcap.data.datasets.dataset import load_dataset
from reelcap.data.errors import InputError
from reelcap.pipeline.captioning.speech import transcripts
from reelcap.pipeline.captioning.speech.cues import with_correction, words_within
from reelcap.pipeline.captioning.speech.transcripts import Transcriber
from reelcap.pipeline.captioning.speech.utterances import FRAME_SAMPLES, utterances
from reelcap.pipeline.weights.errors import DownloadError
from tests.support.chat_server import chat_server, prompt_of
from tests.support.library import EXAMPLE, correct, run, save, table
from tests.support.videos import write_video

pytestmark = pytest.mark.usefixtures("library")
FRAMES_A_SECOND = 16_000 / FRAME_SAMPLES
SPEECH = ("--speech", "--window", 2)


def spoken(seconds, *spans):
    """Frames that hold their own times, and are speech within the spans."""
    times = np.arange(round(seconds * FRAMES_A_SECOND)) / FRAMES_A_SECOND
    return [(np.full(FRAME_SAMPLES, time), float(any(a <= time < b for a, b in spans))) for time in times]


def test_utterances_bridge_short_pauses_and_leave_out_clicks():
    found = list(utterances(spoken(10, (0, 1), (1.3, 2), (4, 4.1), (6, 7), (9, 10))))
    times = [(one.start_seconds, one.end_seconds) for one in found]
    np.testing.assert_allclose(times, [(0, 2), (6, 7), (9, 10)], atol=0.04)
    np.testing.assert_allclose([one.samples[[0, -1]] for one in found], [(0, 2.2), (5.8, 7.2), (8.8, 10)], atol=0.07)


def test_endless_speech_is_divided_at_its_pauses_and_loses_nothing():
    frames = spoken(70, (0, 16), (16.1, 70))
    found = list(utterances(iter(frames)))
    assert found[0].end_seconds == pytest.approx(16, abs=0.1) and max(len(one.samples) for one in found) <= 21 * 16_000
    np.testing.assert_array_equal(
        np.concatenate([one.samples for one in found]), np.concatenate([f for f, _ in frames])
    )


def test_each_word_goes_to_one_clip():
    cues = [(1, 3, "one two six ten"), (3.5, 4, "end."), (5, 7, "今天天气，很好")]
    assert [words_within(cues, start, start + 2) for start in (0, 2, 4, 6, 8)] == [
        "one two",
        "six ten end.",
        "今天天",
        "气，很好",
        "",
    ]


@pytest.fixture
def heard(monkeypatch):
    """The lengths of the sounds that a stand-in for Whisper was given. It hears words in any that is not silent."""
    pytest.importorskip("silero_vad")
    lengths = []

    class Listener:
        def cues(self, sound, earlier):
            lengths.append(len(samples := np.concatenate([[], *sound])))
            yield from [(0.5, 1.0, "Hello <b>."), (1.5, 2.5, "Good day")] if samples.any() else []

    monkeypatch.setattr(transcripts, "obtain_whisper", lambda name, cache: Path("whisper"))
    monkeypatch.setattr(Transcriber, "_whisper", lambda transcriber: Listener())
    write_video(Path("videos/talk.mp4"), 4, sound=True)
    return lengths


def test_rows_and_a_second_subtitle_file_get_the_words_which_are_remembered_by_content(heard):
    run("--window", 2)
    assert "“Hello <b>. Good”" in run(*SPEECH, "--subtitles", "vtt")
    assert [row["speech"] for row in table()] == ["", "", "Hello <b>. Good", "day", ""]
    assert [path.name for path in Path("out").rglob("*.speech.*")] == ["talk.reelcap.speech.vtt"]
    assert "00:00:00.500 --> 00:00:01.000\nHello &lt;b&gt;." in Path("out/talk.reelcap.speech.vtt").read_text()
    assert sorted(heard) == [0, 0, pytest.approx(4 * 16_000, rel=0.02)]
    Path("videos/talk.mp4").rename("videos/said.mp4")
    (whole,) = reelcap.load(model=EXAMPLE[3], plugins=EXAMPLE[1]).caption("videos/said.mp4", speech=True)
    assert (whole.speech, len(heard)) == ("Hello <b>. Good day", 3)


def test_corrected_speech_reaches_its_subtitles(heard):
    run(*SPEECH)
    correct(2, speech="Hallo Bo. Guten")
    run(*SPEECH)
    assert [(row["speech"], row["corrected"]) for row in table()[2:4]] == [("Hallo Bo. Guten", "True"), ("day", "")]
    assert Path("out/talk.reelcap.speech.srt").read_text().splitlines()[2::4] == ["Hallo Bo.", "Guten", "day"]
    run(*SPEECH, "--subtitles", "srt")
    assert not [clip for clip in load_dataset([Path("out")], None).clips if "speech" in clip]


def test_corrected_speech_outlives_an_open_copy_and_a_run_without_speech(heard):
    run(*SPEECH)
    open_copy = table()
    correct(2, speech="Hallo Bo. Guten")
    correct(3, speech="")
    run("--window", 2)
    assert "speech" not in table()[0]
    save(open_copy)
    run(*SPEECH)
    assert [(row["speech"], row["corrected"]) for row in table()[2:4]] == [("Hallo Bo. Guten", "True"), ("", "True")]


def test_corrected_words_keep_the_times_of_their_cues():
    cues = [(0.1, 0.6, "I am Oscar."), (3.2, 3.9, "Good bye"), (5, 6, "Later")]
    assert with_correction(cues, 0, 4, "Yes, I am Oskar. Goodbye") == [
        (0.1, 0.6, "Yes, I am Oskar."),
        (3.2, 3.9, "Goodbye"),
        cues[2],
    ]
    assert with_correction(cues, 0, 4, "") == cues[2:]
    assert with_correction(with_correction([(0.1, 3.1, "Ah")], 1, 2, "Oh"), 2, 3, "no") == [(1, 2, "Oh"), (2, 3, "no")]


def test_a_long_talk_does_not_stand_in_the_way_of_a_correction(heard, monkeypatch):
    cues = [(0, 1, " ".join(f"w{number}" for number in range(30_000)))]
    monkeypatch.setattr(Transcriber, "transcribe", lambda *_: (cues, ""))
    monkeypatch.setattr("reelcap.pipeline.library.sidecars.subtitles", lambda cues, form: "")
    run("--speech")
    correct(0, caption="Mine.")
    run("--speech")
    assert [row["corrected"] for row in table()] == ["True", "", ""] and len(table()[0]["speech"]) <= 30_000
    for word in ("Oh", "Ah"):
        correct(0, speech=f"{word} {table()[0]['speech']}")
        run("--speech", "--write", "jsonl")
    assert json.loads(Path("out/captions.jsonl").read_text().splitlines()[0])["speech"] == f"Ah Oh {cues[0][2]}"


@pytest.mark.parametrize(
    ("options", "is_told"),
    [([], True), (["--set", "speech.in_prompt=false"], False), (["--model", "SmolVLM2-500M.gguf"], False)],
)
def test_a_model_that_can_use_the_words_is_given_them(heard, options, is_told):
    with chat_server() as server:
        run("--window", 2, *options, model=["--server", server.url])
        server.requests.clear()
        run(*SPEECH, *options, model=["--server", server.url])
    prompts = [request["messages"][0]["content"][-1]["text"] for request in server.requests]
    assert (len(prompts), sum('"Hello <b>. Good"' in prompt for prompt in prompts)) == ((5, 1) if is_told else (0, 0))


def test_a_released_caption_is_paid_for_again_only_if_other_words_are_heard(heard, monkeypatch):
    class Released:
        def cues(self, sound, earlier):
            return [(0.5, 1.0, "Hello <b>."), (1.5, 2.5, "Good bye")] if list(sound) else []

    of = Transcriber.of
    with chat_server() as server:
        with monkeypatch.context() as released:
            released.setattr(Transcriber, "of", lambda *arguments: of(*arguments).as_released)
            released.setattr(Transcriber, "_whisper", lambda transcriber: Released())
            run(*SPEECH, model=["--server", server.url])
        server.requests.clear()
        run(*SPEECH, model=["--server", server.url])
        run(*SPEECH, model=["--server", server.url])
    assert [prompt_of(request).splitlines()[0] for request in server.requests] == [
        'These words are spoken in the video: "day"'
    ]
    assert [row["speech"] for row in table()] == ["", "", "Hello <b>. Good", "day", ""]


def test_the_flow_hears_too(heard, no_server):
    rows = reelcap.caption(None, "videos", "flow", plugins=EXAMPLE[1], model=EXAMPLE[3], speech=True)
    assert [row["speech"] for row in rows] == ["", "Hello <b>. Good day", ""]


def test_another_kind_of_model_is_refused(smolvlm):
    with pytest.raises(InputError, match="is a 'smolvlm' model, and not Whisper"):
        run("--speech", "--set", f"speech.checkpoint={smolvlm}")


@pytest.mark.slow
def test_the_real_whisper_hears_a_talk_and_nothing_in_a_tone(shared):
    write_video(Path("videos/tone.mp4"), 4, sound=True)
    Path("videos/talk.mp4").symlink_to(shared / "with-sound/video7966.mp4")
    reported = json.loads((shared / "reported-sound-and-forms/expected.json").read_text())
    cases = {name: reported[name] for name in ("language-switch", "repeated-words")}
    for name, case in cases.items():
        Path(f"videos/{name}.mp4").symlink_to(shared / "reported-sound-and-forms" / name / case["video"])
    try:
        run("--speech", "--write", "jsonl", "--set", "speech.checkpoint=openai/whisper-base")
    except DownloadError as error:
        pytest.skip(f"the hub does not serve it here: {error}")
    said = {
        Path(row["video"]).stem: row["speech"]
        for row in map(json.loads, Path("out/captions.jsonl").read_text().splitlines())
    }
    for name, case in cases.items():
        words = said.pop(name).lower()
        assert [word for word in case["speech_has"] + case["speech_lacks"] if word in words] == case["speech_has"]
    assert len(said.pop("talk").split()) > 10 and not any(said.values())
