"""Where to stop the text of a model that was taught to go on."""

import re

import regex

_ABBREVIATIONS = ("Mr", "Mrs", "Ms", "Dr", "Prof", "St", "Jr", "Sr", "Mt", "No", "vs", "[A-Z]", r"[:.] \d")
_CLOSERS = "\"'”’)"
_END = regex.compile(
    "".join(rf"(?<!\b{short})" for short in _ABBREVIATIONS)
    + rf"[.!?]+[{_CLOSERS}]*(?= [\"'“‘„«¿¡(]?[\p{{Lu}}\p{{Lo}}0-9#*-]|$)|[。！？।؟]+[」』{_CLOSERS}]*"
)
_CLAUSE = re.compile(r"[,;:] | (?=(?:and|but|with|while|which|that|who|as) )")
_DANGLING = re.compile(r"(?: (?:an?|the|his|her|its|their|and|or|of|in|on|at|to|by|for|from|with|is|are|next))+$")
_QUOTE = re.compile(r'(?<!\d)"|"(?! [a-z])')
"""But not the mark of inches."""


def first_sentence(text: str, at_limit: bool) -> str:
    """With a full stop. One that ran into the limit loses its unfinished last clause."""
    if sentences := _sentence_ends(text):
        return text[: sentences[0]]
    if at_limit and (clauses := [found.start() for found in _CLAUSE.finditer(text)]):
        text = text[: clauses[-1]]
    text = (_DANGLING.sub("", text) if at_limit else text).rstrip(",;: ")
    text += '"' * _in_quotes(text, len(text))
    return text if not text or text.rstrip(_CLOSERS).endswith((".", "!", "?")) else f"{text}."


def whole_sentences(text: str) -> str:
    """Without the unfinished last one, unless it is the only one."""
    return text[: max(_sentence_ends(text), default=len(text))]


def _sentence_ends(text: str) -> list[int]:
    """Those outside quotation marks."""
    return [found.end() for found in _END.finditer(text) if not _in_quotes(text, found.end())]


def _in_quotes(text: str, position: int) -> bool:
    return sum(quote.start() < position for quote in _QUOTE.finditer(text)) % 2 == 1
