"""What a chat model is asked about a clip, and the caption in its answer."""

import re

from reelcap.models.sentences import first_sentence, whole_sentences
from reelcap.pipeline.captioning.backends.backend import Candidate, NoCaption

MOST_SPEECH_CHARACTERS = 1500
THINK = "<think>"
_THOUGHTS = re.compile(r"(?s)\A.*</think(?:ing)?>|<think(?:ing)?>.*")
"""A reasoning model's thoughts. A chat template may open them itself, and a reply may end before they are closed."""


def question(prompt: str, speech: str) -> str:
    """The prompt, after the words spoken in the clip if there are any."""
    if not speech:
        return prompt
    words = speech if len(speech) <= MOST_SPEECH_CHARACTERS else f"{speech[:MOST_SPEECH_CHARACTERS]} ..."
    return f'These words are spoken in the video: "{words}"\n{prompt}'


def without_thoughts(answer: str) -> str:
    """The answer on one line, without the model's thoughts or the halves of characters that JSON allows."""
    text = _THOUGHTS.sub("", answer).encode(errors="ignore").decode()
    return " ".join(text.split())


def caption_in(answer: str, at_limit: bool, one_sentence: bool) -> Candidate | NoCaption:
    """The caption in a model's answer, or why it has none. `at_limit` says that the model was stopped early."""
    text = without_thoughts(answer)
    if one_sentence:
        kept = first_sentence(text, at_limit)
    elif at_limit:
        kept = whole_sentences(text)
    else:
        kept = text
    if not re.search(r"\w", kept):
        return NoCaption("the model wrote only its thoughts" if _THOUGHTS.search(answer) else "the model wrote nothing")
    return Candidate(kept, cut=at_limit or len(kept) < len(text))
