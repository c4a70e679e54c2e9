"""A video's id, a tab or a space, then a caption: MSVD's sents_*.txt and AllVideoDescriptions.txt, and Charades-STA."""

import re
from pathlib import Path

from reelcap.data.captions.caption_file import CaptionFile
from reelcap.data.captions.reader import Reader
from reelcap.data.captions.records import Contents
from reelcap.data.captions.times import TIMES_BEFORE
from reelcap.data.errors import InputError
from reelcap.data.settings import DataSettings

# Without a tab, only a digit, dot or underscore tells an id from a sentence's first word.
_ID = r'(?=\S*[\d._])[^\s,;"]+'
_WITH_TAB = re.compile(rf"([^\t ]+|[^\t]+\.\w{{2,4}}\"?) *\t+([^\t]+)|{_ID}")  # only a file's name may hold spaces
_WITH_SPACE = re.compile(rf"({_ID}) +([^\t]+)|{_ID}")
_WITH_TIMES = re.compile(rf"(\S+) +({TIMES_BEFORE.pattern}.*)")


def read(file: CaptionFile) -> Contents | None:
    """Read a file by the first pattern in which most of its first lines are an id and a caption. None if none fits."""
    first_lines = [line for _, line in file.lines[:100]]
    for pattern in (_WITH_TIMES, _WITH_TAB, _WITH_SPACE):
        captioned = [match for match in map(pattern.fullmatch, first_lines) if match and match[2]]
        if 2 * len(captioned) > len(first_lines):
            reader = Reader(file.path, DataSettings(spans=file.settings.spans))
            rows = ((number, _id_and_caption(pattern, line, file.path, number)) for number, line in file.lines)
            reader.rows(("video", "caption"), rows, lambda number: f"{file.path}, line {number}")
            return reader.contents("lines of text")
    return None


def _id_and_caption(pattern: re.Pattern[str], line: str, path: Path, number: int) -> tuple[str, str]:
    if not (match := pattern.fullmatch(line)):
        raise InputError(
            f"{path}, line {number}: {line!r:.80} is not a video's id and a caption, as the other lines are. "
            "Mend it, or put # before it to make it a comment."
        )
    return _unquoted(match[1] or line), _unquoted(match[2] or "")


def _unquoted(cell: str) -> str:
    """A cell as it was before a spreadsheet put it in quotation marks."""
    return cell[1:-1].replace('""', '"') if cell[:1] == '"' and re.fullmatch(r'"([^"]|"")*+"', cell) else cell
