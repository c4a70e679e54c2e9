"""The marks in a chat model's answer that are no part of its text: thoughts, tags, Markdown and control characters."""

import json
import re
from contextlib import suppress

from reelcap.data.captions.values import COLOUR_CODE

THINK = "<think>"
_THOUGHT = r"(?:seed:|mm:)?(?:think|thinking|thoughts?|reasoning|reflection|analysis|scratchpad)"
# After the usual tags come those of Mistral, Kimi, OpenThoughts, Gemma 4, MedGemma and gpt-oss.
_THOUGHTS_OPEN = (
    rf"<{_THOUGHT}>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|channel>|<unused94>|<\|channel\|>(?=analysis)"
)
_THOUGHTS_CLOSE = (
    rf"</{_THOUGHT}>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<channel\|>|<unused95>|<\|channel\|>final<\|message\|>"
)
_BLOCK_OF_THOUGHTS = re.compile(rf"(?is)(?:{_THOUGHTS_OPEN})(?:.*(?:{_THOUGHTS_CLOSE})|.*)")
_THOUGHTS_OF_A_TEMPLATE = re.compile(rf"(?is)\A.*(?:{_THOUGHTS_CLOSE})")
_ANSWER_TAG = r"answer|final|final_answer|caption|description|response|output|result"
_TAGGED_ANSWER = re.compile(rf"(?is)<({_ANSWER_TAG})>(.*?)(?:</\1>|\Z)")
_STRAY_TOKEN = re.compile(rf"(?i)<[|｜][\w▁]+[|｜]>|<end_of_\w+>|<eos>|</s>|</?(?:{_ANSWER_TAG}|p|b|i|em|strong)>")

_CONTROL = "\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f"
_CONTROL_BETWEEN_WORDS = re.compile(rf"(?<=[\w.,;:!?])[{_CONTROL}]+(?=\w)")
_UNPRINTABLE = re.compile(f"[{_CONTROL}\u200b\u202a-\u202e\u2066-\u2069\ufeff\ud800-\udfff\ufffe\uffff]")

_FENCE = re.compile(r"(?m)```(?:(?:json|text|plaintext|markdown)\b|\w+[ \t]*$)?")
_RULE = re.compile(r"[-*_= ]{3,}")
_LINE_MARK = re.compile(r"^(?:> ?|#{1,6} )+")
_EMPHASIS = re.compile(
    r"(?<![A-Za-z0-9*])(\*{1,3}|`)(?=[^\s*])([^*`]*[^\s*`])\1(?![A-Za-z0-9*])"
    r"|(?<!\w)(_{1,2})(?=[^\s_])([^_ ]* [^_]*)\3(?!\w)"
)
_UNCLOSED_BOLD = re.compile(r"^\*\*(?=[^\s*][^*]*$)")
_TITLE = re.compile(r"(?:#{1,6} .{1,80}|\*\*(?:[^\s*]+ ?){1,5}+\*\*)(?<![.!?。:：])(?<![.!?。:：]\*\*)")
_QUOTED = re.compile(
    r"""(?:"([^"]+)"|“([^“”]+)”|„([^„“]+)“|«([^«»]+)»|「([^「」]+)」|['‘]((?:[^'‘’]|\b['’]\b)+)['’])(\.?)"""
)
_JSON_KEYS = ("caption", "captions", "description", "sentence", "answer", "text")


def printable(text: str) -> str:
    """The text without a terminal's codes, control characters other than white space, and halves of characters."""
    text = COLOUR_CODE.sub("", text)
    return _UNPRINTABLE.sub("", _CONTROL_BETWEEN_WORDS.sub(" ", text))


def without_thoughts(answer: str) -> str:
    """The answer without a model's thoughts. A template may open them itself, and a reply may end before they do."""
    return _THOUGHTS_OF_A_TEMPLATE.sub("", _BLOCK_OF_THOUGHTS.sub("", answer))


def marks_thoughts(token: str) -> bool:
    """Whether a tokenizer's special token opens or closes thoughts."""
    return bool(re.fullmatch(rf"(?i){_THOUGHTS_OPEN}|{_THOUGHTS_CLOSE}", token)) or "think>" in token


def unwrapped(answer: str) -> str:
    """The answer out of tags such as `<answer>` and out of a Markdown fence, and without a template's tokens."""
    if tagged := _TAGGED_ANSWER.search(answer):
        answer = tagged[2]
    return _FENCE.sub("", _STRAY_TOKEN.sub("", answer))


def from_json(text: str) -> str:
    """The first caption in an answer that ends in JSON, as `{"caption": ...}` does; any other answer as it is."""
    value = None
    with suppress(ValueError, RecursionError):
        value = json.loads(re.sub(r"\A[^\[{]*", "", text))
    if isinstance(value, dict):
        by_key = {key.lower(): member for key, member in value.items()}
        value = next((by_key[key] for key in _JSON_KEYS if key in by_key), None)
    if isinstance(value, list) and value:
        value = value[0]
    return printable(value) if isinstance(value, str) else text


def lines_of(text: str) -> list[str]:
    """The lines of a text with single spaces, without empty lines and rules."""
    lines = [" ".join(line.split()) for line in text.splitlines()]
    return [line for line in lines if line and not _RULE.fullmatch(line)]


def is_title(line: str) -> bool:
    """Whether a line of Markdown is a heading or a few bold words, and no sentence."""
    return bool(_TITLE.fullmatch(line))


def without_markdown(line: str) -> str:
    """A line without the marks of headings, quotations and emphasis. Those of `5 * 3` or `my_file_name` are text."""
    line = _LINE_MARK.sub("", line)
    for _ in range(2):  # one emphasis may lie within another
        line = _EMPHASIS.sub(lambda match: match[2] or match[4], line)
    return _UNCLOSED_BOLD.sub("", line)


def unquoted(text: str) -> str:
    """A text without the quotation marks that enclose all of it."""
    if not (match := _QUOTED.fullmatch(text)):
        return text
    *alternatives, full_stop = match.groups()
    inside = "".join(filter(None, alternatives)).strip()
    return inside if inside.endswith((".", "!", "?")) else inside + full_stop
