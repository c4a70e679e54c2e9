"""One video a line, in a file that is named for its split: train_split.txt, val.lst."""

import re

from reelcap.data.captions.caption_file import CaptionFile
from reelcap.data.captions.fields import find_columns
from reelcap.data.captions.records import Contents, Mention
from reelcap.data.captions.values import clean_name, split_in_path
from reelcap.data.errors import InputError
from reelcap.data.ids import without_extension
from reelcap.data.settings import DataSettings


def read(source: CaptionFile) -> Contents | None:
    names = [line for _, line in source.lines]
    if not names or not all(_is_one_name(name) for name in names):
        return None
    if (split := split_in_path(source.path)) is None:
        raise InputError(
            f"{source.path}: a list of videos without captions. "
            "If it lists a split, put train, val or test in the file's name, as in val_split.txt."
        )
    has_header = bool(find_columns((names[0],), DataSettings()).videos)
    return Contents(
        "split list", [Mention(clean_name(name, str(source.path)), split=split) for name in names[has_header:]]
    )


def _is_one_name(line: str) -> bool:
    return not re.search("[,;\t]", line) and (" " not in line or line != without_extension(line))
