"""One video a line, in a file that is named for its split: train_split.txt, val.lst."""

import re

from data.captions.fields import clean_name, find_columns, split_in_file_name
from data.captions.records import Contents, Mention
from data.captions.source import Source
from data.errors import InputError
from data.ids import without_extension


def read(source: Source) -> Contents | None:
    names = [line for _, line in source.lines]
    if not names or not all(_is_one_name(name) for name in names):
        return None
    if (split := split_in_file_name(source.path)) is None:
        raise InputError(
            f"{source.path}: a list of videos without captions. "
            "If it lists a split, put train, val or test in the file's name, as in val_split.txt."
        )
    has_header = bool(find_columns((names[0],)).videos)
    return Contents(
        "split list", [Mention(clean_name(name, str(source.path)), split=split) for name in names[has_header:]]
    )


def _is_one_name(line: str) -> bool:
    return not re.search("[,;\t]", line) and (" " not in line or line != without_extension(line))
