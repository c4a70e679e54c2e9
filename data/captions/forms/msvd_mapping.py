"""MSVD's youtube_mapping.txt: a clip's file name, then the `vidN` that the caption files call it."""

import re

from data.captions.records import Contents
from data.captions.source import Source


def read(source: Source) -> Contents | None:
    renames = []
    for _, line in source.lines:
        if not (match := re.fullmatch(r"(\S+)\s+(vid\d+)", line)):
            return None
        renames.append((match[2], match[1]))
    return Contents("MSVD name mapping", renames=renames) if renames else None
