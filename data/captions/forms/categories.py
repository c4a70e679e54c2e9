"""MSR-VTT's category.txt: a category's words, then its number."""

import re

from data.captions.records import Contents
from data.captions.source import Source


def read(source: Source) -> Contents | None:
    names = {}
    for _, line in source.lines:
        if not (match := re.fullmatch(r"([^\d\t]{1,80})\s(\d+)", line)):
            return None
        names[match[2]] = match[1].strip()
    return Contents("category names", category_names=names) if names else None
