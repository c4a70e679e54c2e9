"""One video a line, in a file that is named for its split: train_split.txt, val.lst."""

import re

from reelcap.data.captions.caption_file import CaptionFile
from reelcap.data.captions.fields import find_columns
from reelcap.data.captions.records import Contents, Mention
from reelcap.data.captions.values import clean_name, split_in_path
from reelcap.data.errors import InputError
from reelcap.data.ids import without_extension
from reelcap.data.settings import DataSettings


def read(file: CaptionFile) -> Contents | None:
    """Read a list of videos as the split that its path names, or return None for another form."""
    names = [line for _, line in file.lines]
    if not names or not all(_is_one_name(name) for name in names):
        return None
    if (split := split_in_path(file.path)) is None:
        raise InputError(
            f"{file.path}: a list of videos without captions. "
            "If it lists a split, put train, val or test in the file's name, as in val_split.txt."
        )
    if find_columns((names[0],), DataSettings()).videos:  # the first line is a header
        names = names[1:]
    return Contents("split list", [Mention(clean_name(name, str(file.path)), split=split) for name in names])


def _is_one_name(line: str) -> bool:
    """Whether a line could be one video's id. Only a file's name may hold spaces."""
    return not re.search("[,;\t]", line) and (" " not in line or line != without_extension(line))
