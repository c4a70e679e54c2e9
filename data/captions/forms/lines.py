"""A video's id, a tab or a space, then a caption: MSVD's sents_*.txt and AllVideoDescriptions.txt, and Charades-STA."""

import re
from pathlib import Path

from reelcap.data.captions.caption_file import CaptionFile
from reelcap.data.captions.reader import Reader
from reelcap.data.captions.records import Contents
from reelcap.data.errors import InputError
from reelcap.data.settings import DataSettings

# Without a tab, only a digit, dot or underscore tells an id from a sentence's first word.
_ID = r'(?=\S*[\d._])[^\s,;"]+'
_WITH_TAB = re.compile(rf"([^\t ]+|[^\t]+\.\w{{2,4}}\"?) *\t+([^\t]+)|{_ID}")  # only a file's name may hold spaces
_WITH_SPACE = re.compile(rf"({_ID}) +([^\t]+)|{_ID}")
_WITH_TIMES = re.compile(r"(\S+) +([\d.,:]+ [\d.,:]+ ?##.*)")


def read(source: CaptionFile) -> Contents | None:
    first = [line for _, line in source.lines[:100]]
    for pattern in (_WITH_TIMES, _WITH_TAB, _WITH_SPACE):
        if 2 * sum(bool((match := pattern.fullmatch(line)) and match[2]) for line in first) > len(first):
            reader = Reader(source.path, DataSettings(spans=source.settings.spans))
            rows = ((at, _row(pattern, line, source.path, at)) for at, line in source.lines)
            reader.rows(("video", "caption"), rows, lambda at: f"{source.path}, line {at}")
            return reader.contents("lines of text")
    return None


def _row(pattern: re.Pattern[str], line: str, path: Path, number: int) -> tuple[str, str]:
    if not (match := pattern.fullmatch(line)):
        raise InputError(
            f"{path}, line {number}: {line!r:.80} is not a video's id and a caption, as the other lines are. "
            "Mend it, or put # before it to make it a comment."
        )
    return _unquoted(match[1] or line), _unquoted(match[2] or "")


def _unquoted(cell: str) -> str:
    """A cell as it was before a spreadsheet put it in quotation marks."""
    return cell[1:-1].replace('""', '"') if cell[:1] == '"' and re.fullmatch(r'"([^"]|"")*+"', cell) else cell
