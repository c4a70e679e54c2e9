"""Recognise a caption file by its content."""

from collections.abc import Callable
from pathlib import Path

from data.captions import (
    categories,
    coco,
    json_by_video,
    json_records,
    lines,
    msvd_corpus,
    msvd_mapping,
    split_list,
    table,
    videodatainfo,
)
from data.captions.records import Contents
from data.captions.source import Source, read_source
from data.errors import InputError

# Each reader returns None for a file that is not of its form. The more particular forms come first.
FORMS: tuple[Callable[[Source], Contents | None], ...] = (
    coco.read,
    videodatainfo.read,
    json_records.read,
    json_by_video.read,
    msvd_corpus.read,
    table.read,
    msvd_mapping.read,
    categories.read,
    split_list.read,
    lines.read,
)


def read_caption_file(path: Path) -> Contents:
    source = read_source(path)
    for read in FORMS:
        if (contents := read(source)) is not None:
            return contents
    first_line = source.text.lstrip().partition("\n")[0]
    raise InputError(
        f"{path}: not a known form of caption file; it begins {first_line!r:.80}. "
        'A table needs a header row with columns named "video" and "caption".'
    )
