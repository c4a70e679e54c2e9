"""The checks on single values: names, captions, splits, and lists that were written into a cell."""

import ast
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from reelcap.data.errors import InputError

MAX_CAPTION_CHARACTERS = 2000
COLOUR_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
"""An escape sequence of a terminal."""

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validate", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u200b\ufeff\ud800-\udfff]")
_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_STRINGS = re.compile(rf"\[\s*(?:{_STRING}\s*,?\s*)*+\]")


def clean_name(value: object, where: str) -> str:
    """A cell or JSON value as a name, such as a video's id. A list of one item counts as that item."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if value is not None and not isinstance(value, str):
        raise InputError(f"{where}: expected text or a number, not {value!r:.60}.")
    return spelled(value or "").strip()


def spelled(name: str) -> str:
    """A file's name as an id: without control characters, and with each byte that is not UTF-8 written as %E9 is."""
    if name.isprintable():
        return name
    return _UNPRINTABLE.sub("", re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) - 0xDC00:X}", name))


def clean_caption(caption: object, where: str) -> str:
    """A caption on one line, since a break would shift the scorer's input. It must be text, within the limit."""
    if caption is not None and not isinstance(caption, str):
        raise InputError(f"{where}: a caption must be text, not {caption!r:.60}.")
    if caption and len(caption) > MAX_CAPTION_CHARACTERS:
        raise InputError(
            f"{where}: a caption of {len(caption):,} characters is over the limit of "
            f"{MAX_CAPTION_CHARACTERS:,}. Shorten it, or look there for a quotation mark that is not closed."
        )
    return one_line(caption or "")


def one_line(text: str) -> str:
    return " ".join(_UNPRINTABLE.sub(" ", COLOUR_CODE.sub("", text)).split())


def cut_to_limit(caption: str) -> str:
    """A caption up to the end of its last whole sentence within the limit, or up to the limit if it has none."""
    if len(caption) <= MAX_CAPTION_CHARACTERS:
        return caption
    start = caption[:MAX_CAPTION_CHARACTERS]
    sentences = re.match(r".*[.!?](?= )|.*[。！？]", start)
    return sentences[0] if sentences else start


def listed_in(cell: str) -> list | None:
    """The list that Python, NumPy or JSON would write as `cell`, with its numbers as text; None for any other cell."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        # NumPy writes no commas, so strings are read one by one, and numbers get their commas back.
        if _STRINGS.fullmatch(cell):
            return [ast.literal_eval(string) for string in re.findall(_STRING, cell)]
        if re.fullmatch(r"[\d\s.,\[\]eE+-]*", cell):
            cell = re.sub(r"(?<=[\d.\]])\s+(?=[\d\[])", ",", cell)
        return _numbers_as_text(ast.literal_eval(cell))
    return None


def _numbers_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _numbers_as_text(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_numbers_as_text, value))
    return value if value is None else str(value)


def split_named(name: str) -> str | None:
    """The split, train, val or test, that a word such as `dev` stands for. None for any other word."""
    return _SPLITS.get(name.casefold())


def split_in_file_name(path: Path) -> str | None:
    """The one split that a file's name has, as sents_val.txt does. None for train_val_videodatainfo.json."""
    splits = {split for word in re.findall("[a-z]+", path.stem.lower()) if (split := split_named(word))}
    return splits.pop() if len(splits) == 1 else None


def split_in_path(path: Path) -> str | None:
    """The split in a file's name, or else that of a folder which is called just that, as in train/metadata.csv."""
    return split_in_file_name(path) or split_named(path.absolute().parent.name)


def known_split(name: str, where: str) -> str | None:
    """The split that a cell names, or None if it is empty. Any other word is refused."""
    if name and not split_named(name):
        raise InputError(
            f"{where}: the split {name!r:.60} is not train, val or test. "
            "Change it, or put the caption in quotation marks if this is a piece of it."
        )
    return split_named(name)
