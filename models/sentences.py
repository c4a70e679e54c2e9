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
"""A quotation mark, but not the mark of inches."""


def first_sentence(text: str, at_limit: bool) -> str:
    """A text's first sentence, with a full stop. One that ran into the limit loses its unfinished last clause."""
    if ends := _sentence_ends(text):
        return text[: ends[0]]
    if at_limit:
        last_clause = max((match.start() for match in _CLAUSE.finditer(text)), default=len(text))
        text = _DANGLING.sub("", text[:last_clause])
    text = text.rstrip(",;: ")
    if _in_quotes(text, len(text)):
        text += '"'
    if text and not text.rstrip(_CLOSERS).endswith((".", "!", "?")):
        text += "."
    return text


def whole_sentences(text: str) -> str:
    """A text without its unfinished last sentence, unless that is the only one."""
    return text[: max(_sentence_ends(text), default=len(text))]


def _sentence_ends(text: str) -> list[int]:
    """The position after each sentence that ends outside quotation marks."""
    return [match.end() for match in _END.finditer(text) if not _in_quotes(text, match.end())]


def _in_quotes(text: str, position: int) -> bool:
    return sum(quote.start() < position for quote in _QUOTE.finditer(text)) % 2 == 1


FEWEST_WORDS = 5
_VERB = re.compile(r"\b(?:is|are|was|were|has|have|shows|displays|features|stands|sits|walks|holds|plays|talks)\b")
_JOINT = re.compile(
    r"(?<!ed)(?<!ing)(?<!plays)(?<!talks) (?=with\b)|(?<!standing)(?<!sitting)(?<!stands)(?<!sits) (?=in front of\b)"
    r"|,? (?=(?:while|which|who|but|that (?:says|reads))\b|and (?:an?|the|he|she|it|they|there|is|are|has|\w+ing)\b)"
    r"|, (?=(?:an?|with|one|each|possibly|\w+ing|\w+ed by)\b)"
)


def main_clause(sentence: str) -> str:
    """An English sentence without what is joined to its end. That is where a small model invents most."""
    verb = _VERB.search(sentence)
    for joint in _JOINT.finditer(sentence, verb.end() if verb else 0):
        head = sentence[: joint.start()].rstrip(",")
        if len(head.split()) >= FEWEST_WORDS and not _in_quotes(sentence, len(head)) and not _DANGLING.search(head):
            return f"{head}."
    return sentence
