"""How utterances are given to Whisper, and which of its texts are kept. The tiny model's answers are scripted."""

import numpy as np
import pytest
import torch

from reelcap.pipeline.captioning.backends.settings import Choice, untrained_settings
from reelcap.pipeline.captioning.speech.utterances import FRAME_SAMPLES, utterances
from reelcap.pipeline.captioning.speech.written import as_unfinished, is_loop, spoken_words

pytest.importorskip("transformers")
from reelcap.pipeline.captioning.speech import whisper as module
from tests.support.whisper import write_tiny_whisper

FRAME_SECONDS = FRAME_SAMPLES / 16_000
ENGLISH, GERMAN = range(2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper")
    write_tiny_whisper(folder)
    return folder


@pytest.fixture
def whisper(folder, monkeypatch):
    """Its sound is a list of frames with their probabilities."""
    monkeypatch.setattr(module, "load_detector", lambda: None)
    monkeypatch.setattr(module, "speech_probabilities", lambda detector, frames: frames)
    return module.Whisper(folder, untrained_settings(Choice(overrides=["machine.device=cpu"])))


def talk(*sentences, pause_frames=9):
    """Sentences of 100 frames. A sample's size says in which language it is spoken."""
    frames = []
    for language in sentences:
        frames += [(np.resize(np.float32([1, -1]), FRAME_SAMPLES) * (1 + language), 1.0)] * 100
        frames += [(np.zeros(FRAME_SAMPLES, np.float32), 0.0)] * pause_frames
    return frames


@pytest.fixture
def scripted(whisper, monkeypatch):
    """It knows a language by the size of the samples, and writes that language's name."""

    def encode(batch):
        sizes = [np.abs(utterance.samples[::320]) for utterance in batch]
        return torch.tensor(np.stack([np.pad(size, (0, 1500 - len(size))) for size in sizes]))

    def language_probabilities(states):
        counts = torch.stack([(states == 1 + language).sum(dim=1) for language in (ENGLISH, GERMAN)], dim=1)
        return counts / counts.sum(dim=1, keepdim=True)

    def write(batch, states):
        return [(["English", "Deutsch"][language], True) for _, language in batch]

    monkeypatch.setattr(whisper, "_encode", encode)
    monkeypatch.setattr(whisper, "_language_probabilities", language_probabilities)
    monkeypatch.setattr(whisper, "_write", write)
    return whisper


def in_frames(cues):
    return [(round(start / FRAME_SECONDS), round(end / FRAME_SECONDS), text) for start, end, text in cues]


def test_an_utterance_is_divided_only_where_its_language_changes(scripted):
    cues = scripted.cues(talk(ENGLISH, GERMAN, ENGLISH, ENGLISH))
    assert in_frames(cues) == [(0, 100, "English"), (109, 209, "Deutsch"), (218, 427, "English")]


def test_phrases_are_judged_alone_if_their_share_of_the_states_tells_nothing(scripted):
    judge = scripted._language_probabilities
    scripted._language_probabilities = lambda states: judge(states) * (states.shape[1] > module.STATES_A_PHRASE)
    assert [text for _, _, text in scripted.cues(talk(ENGLISH, ENGLISH, GERMAN))] == ["English", "Deutsch"]


def test_what_whisper_does_not_finish_is_heard_again_in_parts(scripted):
    scripted._write = lambda batch, states: [("Words", utterance.seconds < 4) for utterance, _ in batch]
    cues = scripted.cues(talk(*[ENGLISH] * 3))
    assert in_frames(cues) == [(0, 100, "Words"), (109, 209, "Words"), (218, 318, "Words")]


def test_a_loop_that_no_division_cures_is_kept_once_and_marked(scripted):
    scripted._write = lambda batch, states: [("Thank you. " * 40, True)] * len(batch)
    assert {text for _, _, text in scripted.cues(talk(ENGLISH))} == {"Thank you. […]"}


def test_a_released_cue_stays_unless_it_is_missing_or_may_be_cut_short_or_hides_a_language(scripted):
    sound = [*talk(ENGLISH, ENGLISH, ENGLISH, pause_frames=20), *talk(ENGLISH, GERMAN)]
    first, _, third, fourth = (utterance.cue_span for utterance in utterances(sound))
    earlier = [(*first, "Kept"), (*third, "x" * 70), (*fourth, "Half")]
    assert [text for _, _, text in scripted.cues(sound, earlier)] == ["Kept", *["English"] * 3, "Deutsch"]


def test_two_time_tokens_in_a_row_end_no_batch(whisper):
    model = whisper._model
    tokenizer = whisper._processor.tokenizer
    first_time = model.generation_config.no_timestamps_token_id + 1
    model.resize_token_embeddings(first_time + 50, mean_resizing=False)
    good = tokenizer.encode("good")
    script = iter([*good, first_time + 20, first_time + 20, *good, model.config.eos_token_id])

    def force(model, arguments, options, output):
        if "use_cache" in options:  # which the passes that only find the language lack
            output.logits[:, -1, next(script)] = 100

    model.register_forward_hook(force, with_kwargs=True)
    assert [text for _, _, text in whisper.cues(talk(ENGLISH, ENGLISH, pause_frames=20))] == ["goodgood"] * 2


@pytest.mark.parametrize(("text", "kept"), [(" [Music] ♪ ", ""), ("(laughs) Well then.", "Well then.")])
def test_notes_on_sounds_are_no_speech(text, kept):
    assert spoken_words(text) == kept


@pytest.mark.parametrize(
    ("text", "seconds", "loops"),
    [
        ("Keep pushing. " * 6, 5, False),
        ("Thank you. " * 12, 2, True),
        ("No, no, no, no!", 0.5, False),
        ("இன்று காலை நாங்கள் அனைவரும் கடற்கரைக்குச் சென்று சூரியன் உதிப்பதைப் பார்த்தோம்.", 2, False),
    ],
)
def test_a_loop_repeats_itself_faster_than_anyone_speaks(text, seconds, loops):
    assert is_loop(text, seconds) == loops


def test_half_a_letter_is_not_kept():
    assert as_unfinished("সমস্ত মানু\N{REPLACEMENT CHARACTER}") == "সমস্ত মানু […]"
