"""A video's id, a tab or a space, then a caption: MSVD's sents_*.txt and AllVideoDescriptions.txt."""

import re

from data.captions.fields import clean_captions, clean_name
from data.captions.records import Contents, Mention
from data.captions.source import Source
from data.errors import InputError

# Without a tab, only a digit, dot or underscore tells an id from a sentence's first word.
_ID = r'(?=\S*[\d._])[^\s,;"]+'
_WITH_TAB = re.compile(rf"([^\t ]+|[^\t]+\.\w{{2,4}}\"?) *\t+([^\t]+)|{_ID}")  # only a file's name may hold spaces
_WITH_SPACE = re.compile(rf"({_ID}) +([^\t]+)|{_ID}")


def read(source: Source) -> Contents | None:
    first = [line for _, line in source.lines[:100]]
    for pattern in (_WITH_TAB, _WITH_SPACE):
        if 2 * sum(bool((match := pattern.fullmatch(line)) and match[2]) for line in first) > len(first):
            return Contents(
                "lines of text", [_row(pattern, line, f"{source.path}, line {at}") for at, line in source.lines]
            )
    return None


def _row(pattern: re.Pattern[str], line: str, where: str) -> Mention:
    if not (match := pattern.fullmatch(line)):
        raise InputError(
            f"{where}: {line!r:.80} is not a video's id and a caption, as the other lines are. "
            "Mend it, or put # before it to make it a comment."
        )
    return Mention(clean_name(_unquoted(match[1] or line), where), clean_captions(_unquoted(match[2] or ""), where))


def _unquoted(cell: str) -> str:
    """A cell as it was before a spreadsheet put it in quotation marks."""
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*+"', cell) else cell
