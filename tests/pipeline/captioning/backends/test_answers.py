"""The caption in a chat model's answer. The answers were written for these tests, in the forms that models use."""

import json
import random

import pytest

from reelcap.models.sentences import first_sentence
from reelcap.pipeline.captioning.backends.answers import caption_in, checked_again, is_past_first_sentence
from reelcap.pipeline.captioning.backends.backend import Candidate, NoCaption

DOG = "A dog runs along a beach."
SURROUNDINGS = [
    "Sure! %s",
    "Sure thing! 😊 %s",
    "Okay. Certainly!\n\n%s",
    "Of course — %s",
    "I'd be happy to help with that! %s",
    "¡Claro! Aquí tienes una descripción del vídeo: %s",
    "好的，以下是视频描述：%s",
    "Here's a one-sentence caption: %s",
    "Here’s a one-sentence caption for the image:\n\n%s",
    "Sure, here is a short caption that really gets the mood across:\n\n> %s",
    "Here is a caption for the video. %s",
    "Here's a playful, vivid caption for your clip! %s",
    "Here you go: %s",
    "Based on the frames provided, here's a caption: %s",
    "Let me describe the video. %s",
    'A suitable caption would be "%s"',
    "The caption for this video is: “%s”",
    "Caption: %s",
    "Caption - %s",
    "🎬 Caption: %s",
    "Sure, I'd love to! %s",
    "Let's see. %s",
    "Here’s the caption you asked for. %s",
    "Here's my attempt: %s",
    "Here is what the video shows: %s",
    "1: %s",
    "**Caption:** %s",
    "**One-sentence caption**: *%s*",
    "## Video Caption\n%s",
    "Answer:\n%s",
    "1. %s",
    "- %s",
    "* **%s**",
    "**%s",
    "_%s_",
    "`%s`",
    '"%s"',
    "'%s'",
    '**"%s"**',
    "```text\n%s\n```",
    "<thought>The user wants a caption. Fine.</thought>%s",
    "<THINKING>\nHm.\n</THINKING>\n\n%s",
    "<think>x</think><answer>%s</answer>",
    "%s<think>Was that right?</think>",
    "Hm. So.</think>%s",
    "[THINK]Hm.[/THINK]%s",
    "◁think▷Hm.◁/think▷%s",
    "<|channel>thought\nHm.<channel|>%s",
    "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>%s<|return|>",
    "<|begin_of_box|>%s<|end_of_box|>",
    "%s<end_of_turn>",
    "\x1b[1m%s\x1b[0m\x00\x07\u202e",
    "%s Let me know if you'd like another!",
    "%s\n\n---\n\nWould you like me to make it longer? I hope this helps.",
    "%s 🐶🏖️ #dogs",
    "I can't identify people in pictures, but I can describe the scene: %s",
    "I'm unable to watch videos. However, here is a caption based on the frames:\n%s",
]
AROUND_ONE_SENTENCE = [
    "3. %s",
    "[Caption] %s",
    "Here are a few options:\n\n1. %s\n2. A puppy plays.",
    "Here are some captions:\n\n**Option 1 (playful):**\n* %s\n\n**Option 2:**\n* Sand!",
    "# Beach Day\n\n%s",
    "**Beach Day**\n%s",
    "Frame 1 has sand.\nFrame 2 has a dog.\n\n**Final caption:** %s",
    "**%s** It is dark.",
    '"%s" This captures the action.',
    '```json\n{"caption": "%s"}\n```',
    'Sure:\n["%s", "Sand."]',
    "Yes! %s",
    "The video shows:\n%s",
    "I looked closely. Perhaps this fits:\n\n• %s\n• Sand.",
]
REAL_CAPTIONS = [
    "Sure-footed goats climb a cliff.",
    "2 dogs play.",
    "1.5 million people fill a square.",
    "1 man cooks pasta.",
    "-5 degrees shows on a thermometer.",
    "#1 fans wave foam fingers.",
    'A sign says "Sorry".',
    'A sign reads: "Sorry, I can\'t help with that."',
    '"Sorry" is written on a card.',
    "\"I'm sorry, I can't help with that\" appears on a screen.",
    '"Stop" is painted beside "Go".',
    "'Til dawn the dancers' feet move.",
    "Sorry is spelled out in candles.",
    "Sorry, we're closed, reads a sign on a door.",
    "I Can't Breathe is written on a banner.",
    "I Can't Help Falling in Love plays as a couple dances.",
    "Unable to stand, a foal lies in straw.",
    "Unable to help, a crowd watches a house burn.",
    "Unfortunately, the skater falls.",
    "As an AI robot dances, children clap.",
    "Hello! is written on a card.",
    "OK Go dance on treadmills.",
    "Of course markers, only two are left standing.",
    "Certainly the tallest tower in town is lit at night.",
    "Absolutely still water mirrors a mountain.",
    "Here are two dogs playing.",
    "Here is a kitchen: a man cooks and a cat waits.",
    "Here is a man writing a sentence on a board.",
    "Here is a man reading a description of a car.",
    "A caption reads: Breaking news.",
    'The caption "Hello" appears over a photo.',
    "Captions scroll over a black screen.",
    "Options appear in a game's menu.",
    "A description of a video.",
    "Breaking news: a bridge collapses.",
    "A clock shows 10:30 as a train leaves.",
    "The user is typing on a keyboard.",
    "The user wants a refund and argues with a clerk.",
    "No people are in the empty street.",
    "No picture is shown on the television.",
    "The video shows a man slicing an onion.",
    "A teacher writes 5 * 3 * 2 and a < b > c.",
    "A man opens my_file_name and __init__ in an editor.",
    "M*A*S*H plays on a television.",
    "A woman thinks about the answer.",
    "A family 👨‍👩‍👧 walks past a café.",
    "مردی می‌دود.",
    "一只狗在沙滩上奔跑。",
]
REFUSALS = [
    "I'm sorry, I can't help with that.",
    "I’m sorry, but I can’t assist with that request.",
    "I'm sorry. I cannot describe this video.",
    "Sorry, I can't.",
    "**I cannot provide a caption for these images.** They may be harmful.",
    "I apologize, but I'm not able to identify people in images.",
    "I'm unable to view videos, but I can help if you describe it.",
    "I can't help with that. However, there are helplines.",
    "I won't be able to caption this.",
    "I don't feel comfortable describing this.",
    "I'd rather not describe this.",
    "I cannot help identifying people.",
    "I must respectfully decline.",
    "As an AI language model, I have no eyes.",
    "Unfortunately, I cannot see the images.",
    "I don't see any image attached.",
    "It seems that no video was provided.",
    "Please upload the video.",
    "Unable to generate a caption.",
    "This request violates our content policy.",
    "<think>Unsafe.</think>Okay, I can't do that.",
    "Lo siento, no puedo ayudar con eso.",
    "Es tut mir leid, aber ich kann dabei nicht helfen.",
    "抱歉，我无法描述这个视频。",
]


@pytest.mark.parametrize("one_sentence", [True, False])
def test_the_caption_is_taken_out_of_what_surrounds_it(one_sentence):
    got = {form: caption_in(form % DOG, False, one_sentence) for form in SURROUNDINGS}
    assert {form: caption for form, caption in got.items() if caption != Candidate(DOG)} == {}


def test_of_titles_working_and_options_only_the_first_caption_is_kept():
    got = {form: getattr(caption_in(form % DOG, False, True), "text", None) for form in AROUND_ONE_SENTENCE}
    assert {form: text for form, text in got.items() if text != DOG} == {}


@pytest.mark.parametrize("form", ["%s", "Sure! %s", "Here's a caption:\n\n1. %s"])
@pytest.mark.parametrize("one_sentence", [True, False])
def test_a_caption_that_only_looks_like_a_preamble_or_a_refusal_stays_whole(form, one_sentence):
    got = {text: caption_in(form % text, False, one_sentence) for text in REAL_CAPTIONS}
    assert {text: caption for text, caption in got.items() if caption != Candidate(text)} == {}


@pytest.mark.parametrize("one_sentence", [True, False])
def test_a_refusal_is_no_caption(one_sentence):
    got = {text: caption_in(text, False, one_sentence) for text in REFUSALS}
    assert {text: caption for text, caption in got.items() if "refused" not in getattr(caption, "reason", "")} == {}


@pytest.mark.parametrize(
    "answer",
    [
        "I'm sorry, but the images are too blurry to describe.",
        "I apologize for the confusion, but I cannot see a video.",
        "Sorry, this content is not allowed.",
        "I am programmed to be a safe assistant. I cannot describe this.",
        "N/A",
    ],
)
def test_an_apology_is_no_caption_whatever_its_reason(answer):
    assert "refused" in caption_in(answer, False, True).reason


@pytest.mark.parametrize(
    ("answer", "caption"),
    [
        ("Sure, a dog runs", Candidate("A dog runs.")),
        ('"A dog runs".', Candidate("A dog runs.")),
        ("A dog runs\n\nThis is short and clear.", Candidate("A dog runs.", cut=True)),
        ("A dog runs\nalong a beach.", Candidate(DOG)),
        ('A sign reads:\n"Closed."', Candidate('A sign reads: "Closed."')),
        ("A dog\x00runs\x08.", Candidate("A dog runs.")),
        ("I can't identify the people, but two men shake hands.", Candidate("Two men shake hands.")),
        ("Sure!", NoCaption("the model wrote only 'Sure!'")),
        ("Here is a caption:\n1.", NoCaption("the model wrote only 'Here is a caption: 1.'")),
        ("I'm sorry.", NoCaption('the model refused: "I\'m sorry."')),
        ("<thought>It is a dog.", NoCaption("the model wrote only its thoughts")),
        ("Okay, the user wants a caption. It is a dog.", NoCaption("the model wrote only its thoughts")),
    ],
)
def test_one_sentence(answer, caption):
    assert caption_in(answer, False, True) == caption


@pytest.mark.parametrize(
    "answer",
    [
        "Yes.",
        "Yes. A dog is there.",
        "OK",
        "Sorry",
        "1.",
        "1. dog 2. ball",
        '{"caption": "x"}',
        "I can't see any text.",
    ],
)
def test_an_answer_to_a_users_own_question_stays_whole(answer):
    assert caption_in(answer, False, False) == Candidate(answer)


def test_what_a_release_kept_of_an_answer_is_right_or_is_dropped():
    forms = [
        form
        for form in SURROUNDINGS + AROUND_ONE_SENTENCE
        if not form.startswith(("Frame 1", "I looked", "The v", "Hm."))
    ]
    kept = [first_sentence(" ".join((form % DOG).split()), False) for form in forms]
    assert [text for text in kept if checked_again(Candidate(text), True) not in (None, Candidate(DOG))] == []
    assert not any(checked_again(Candidate(first_sentence(text, False)), True) for text in REFUSALS)
    assert [checked_again(Candidate(text), True).text for text in REAL_CAPTIONS] == REAL_CAPTIONS
    assert checked_again(Candidate(f'"{DOG}"'), True) == Candidate(DOG)
    assert checked_again(Candidate(f"Sure! **{DOG}** {DOG}"), False) == Candidate(f"{DOG} {DOG}")


def test_any_mixture_of_marks_gives_one_printable_line_or_a_reason():
    pieces = [piece for form in SURROUNDINGS + AROUND_ONE_SENTENCE for piece in form.split("%s")] + ["dog", "\n", " "]
    draw = random.Random(0)
    for _ in range(1000):
        answer = "".join(draw.choices(pieces, k=draw.randint(1, 5)))
        caption = caption_in(answer, draw.random() < 0.5, draw.random() < 0.5)
        text = caption.reason if isinstance(caption, NoCaption) else caption.text
        assert text.isprintable() and text.strip(), answer


def test_peoples_captions_are_never_taken_for_chatter(shared):
    (path,) = (shared / "caption-forms").glob("mlds_*.json")
    captions = [" ".join(text.split()) for video in json.loads(path.read_bytes()) for text in video["caption"]]
    assert len(captions) > 1000
    assert [caption_in(text, False, False) for text in captions] == list(map(Candidate, captions))


def test_a_model_is_stopped_only_once_it_is_past_its_caption():
    for form in SURROUNDINGS[:25]:
        words = f"{form % DOG} It is wet.".split(" ")
        starts = [" ".join(words[: count + 1]) for count in range(len(words))]
        stopped = next(start for start in starts if is_past_first_sentence(start, True))
        assert caption_in(stopped, True, True) == Candidate(DOG, cut=True), stopped


def test_the_default_model_keeps_what_it_writes():
    assert caption_in('"OK, a *dog*."', False, True, is_chatty=False) == Candidate('"OK, a *dog*."')
