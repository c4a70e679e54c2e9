"""What a chat model is asked about a clip, and the caption in its answer."""

import re
from dataclasses import replace

from reelcap.models.sentences import first_sentence, whole_sentences
from reelcap.pipeline.captioning.backends import answer_markup as markup
from reelcap.pipeline.captioning.backends import answer_phrases as phrases
from reelcap.pipeline.captioning.backends.backend import Candidate, NoCaption

MOST_SPEECH_CHARACTERS = 1500
ONLY_THOUGHTS = NoCaption("the model wrote only its thoughts")
_FIRST_ITEM = re.compile(r"(?:\(?1[.):]|[-*+•–])(?: |$)")
_ANY_ITEM = re.compile(r"(?:\(?\d{1,2}[.):]|[-*+•–]|\[[Cc]aption]:?)(?: |$)")
_ADDED_FULL_STOP = re.compile(r"([.!?](?:#\w+|\x1b\[[\d;]*m|[^\w.]|_){1,100}+)\.$")
"""The one with which a sentence was closed that had marks after its own, as in `**A dog runs.**.`"""


def question(prompt: str, speech: str) -> str:
    """The prompt, after the words spoken in the clip if there are any."""
    if not speech:
        return prompt
    words = speech if len(speech) <= MOST_SPEECH_CHARACTERS else f"{speech[:MOST_SPEECH_CHARACTERS]} ..."
    return f'These words are spoken in the video: "{words}"\n{prompt}'


def caption_in(answer: str, at_limit: bool, one_sentence: bool, is_chatty: bool = True) -> Candidate | NoCaption:
    """The caption in a model's answer, or why it has none. `at_limit` says that the model was stopped early.

    Unless the model `is_chatty`, it is trusted to write nothing around its caption but thoughts.
    """
    text = _text_of(answer, one_sentence, is_chatty)
    if one_sentence:
        kept = _first_sentence(text, at_limit)
    elif at_limit:
        kept = whole_sentences(text)
    else:
        kept = text
    is_cut = at_limit or len(kept) < len(text)
    if not re.search(r"\w", kept):
        return _why_empty(answer)
    if is_chatty:
        kept = markup.unquoted(kept)
        if phrases.is_refusal(text, one_sentence) or phrases.is_refusal(kept, one_sentence):
            return NoCaption(f"the model refused: {text!r:.200}")
        if phrases.is_thinking_aloud(text):
            return ONLY_THOUGHTS
    return Candidate(kept, cut=is_cut)


def is_past_first_sentence(answer: str, is_chatty: bool) -> bool:
    """Whether an unfinished answer has gone on beyond the sentence that will be its caption."""
    text = _text_of(answer, True, is_chatty)
    return len(_first_sentence(text, False)) + 1 < len(text)


def _first_sentence(text: str, at_limit: bool) -> str:
    """A text's first sentence, which a line break ends as a full stop does."""
    line, line_break, _ = text.partition("\n")
    return first_sentence(line, at_limit and not line_break)


def _why_empty(answer: str) -> NoCaption:
    if markup.without_thoughts(answer) != answer:
        return ONLY_THOUGHTS
    said = " ".join(markup.printable(answer).split())
    return NoCaption(f"the model wrote only {said!r:.200}" if re.search(r"\w", said) else "the model wrote nothing")


def _text_of(answer: str, one_sentence: bool, is_chatty: bool) -> str:
    """An answer from where it begins to tell of the video. It has line breaks only after a chatty model's caption."""
    text = markup.without_thoughts(markup.printable(answer))
    if not is_chatty:
        return " ".join(text.split())
    text = markup.unwrapped(text)
    if one_sentence:
        text = markup.from_json(text)
    lines = _without_closing(markup.lines_of(text))
    return _first_caption(lines) if one_sentence else _whole_answer(lines)


def _without_closing(lines: list[str]) -> list[str]:
    """The lines without the offers of more help at their end."""
    while lines and not phrases.without_closing(lines[-1]):
        lines = lines[:-1]
    return [*lines[:-1], phrases.without_closing(lines[-1])] if lines else []


def _first_caption(lines: list[str]) -> str:
    """The text from the start of the first caption, where the lines may have a title, working or several options."""
    labelled = [at for at, line in enumerate(lines) if phrases.is_labelled_caption(markup.without_markdown(line))]
    if labelled:
        lines = lines[labelled[0] :]
    while len(lines) > 1 and markup.is_title(lines[0]):
        lines = lines[1:]
    lines = _without_opening(list(map(markup.without_markdown, lines)), is_caption=True)
    if not lines:
        return ""
    text, *later_lines = lines
    while later_lines and (text.endswith((":", ",")) or later_lines[0][:1].islower()):
        text += " " + later_lines.pop(0)
    return "\n".join([markup.unquoted(phrases.without_closing(text)), *later_lines])


def _whole_answer(lines: list[str]) -> str:
    """The answer to a user's own prompt, which may be a list, or no more than a "Sure." or a "1."."""
    lines = list(map(markup.without_markdown, lines))
    whole = " ".join(lines)
    text = " ".join(_without_opening(lines, is_caption=False))
    if not text and len(whole.split()) == 1:
        return whole
    if (item := _FIRST_ITEM.match(text)) and text[item.end() :]:
        second_mark = " " + item[0].replace("1", "2")
        if second_mark not in text:
            text = text[item.end() :]
    return markup.unquoted(text)


def _without_opening(lines: list[str], is_caption: bool) -> list[str]:
    """The lines from where the answer itself begins. If a caption was asked for, a list's first mark goes too."""
    for at, line in enumerate(lines):
        rest = phrases.without_caveat(phrases.without_opening(line, is_caption))
        if is_caption and (item := _ANY_ITEM.match(rest)):
            rest = phrases.without_opening(rest[item.end() :], is_caption)
        if rest:
            is_rest_of_a_sentence = rest != line and line[0].isupper() and rest.split()[0].islower()
            first = rest[0].upper() + rest[1:] if is_rest_of_a_sentence else rest
            return [first, *lines[at + 1 :]]
    return []


def checked_again(remembered: Candidate, one_sentence: bool) -> Candidate | None:
    """A caption that a release cut from a chat model's answer as it came, now without its marks. None if it is wrong.

    A first sentence is wrong if it has more than marks around it: what followed was cut off, and its lines were joined.
    """
    text = _ADDED_FULL_STOP.sub(r"\1", remembered.text) if one_sentence else remembered.text
    caption = caption_in(text, False, one_sentence)
    if isinstance(caption, NoCaption):
        return None
    around = markup.printable(remembered.text).replace(caption.text.rstrip("."), "", 1)
    if one_sentence and re.search(r"[^\W_]|#", around):
        return None
    return replace(remembered, text=caption.text)
