"""MSVD's own files."""

import re
from dataclasses import replace

from reelcap.data.captions.caption_file import CaptionFile
from reelcap.data.captions.forms.table import find_table
from reelcap.data.captions.reader import Reader
from reelcap.data.captions.records import Contents

_CLIP = ("videoid", "start", "end")
_TELLTALE_COLUMNS = {"workerid", "annotationtime"}
_FIRST_CLIPS = {"-4wsuPCjDBc", "bQJQGoJF7_k", "eyhzdC936uk"}  # of its three splits


def read_corpus(file: CaptionFile) -> Contents | None:
    """Read the English rows of MSVD's original table, video_corpus.csv, in which a clip is VideoID_Start_End.

    A table with these columns and no other sign of MSVD is anybody's, and gives None as any other form does.
    """
    table = find_table(file)
    if table is None or not {*_CLIP, "description"} <= set(table.names):
        return None
    names = table.names
    video_column = names.index("videoid")
    if not _TELLTALE_COLUMNS & set(names) and not _FIRST_CLIPS & {cells[video_column] for _, cells in table.rows()}:
        return None
    rows = []
    foreign = 0
    for number, cells in table.rows():
        record = dict(zip(names, cells, strict=True))
        if record.get("language", "English").casefold() == "english":
            cells[video_column] = "_".join(record[name] for name in _CLIP) if record["videoid"] else ""
            rows.append((number, cells))
        else:
            foreign += 1
    reader = Reader(file.path, replace(file.settings, spans=False))
    reader.rows(table.header, rows, table.where)
    if foreign:
        reader.note(f"{file.path}: {foreign:,} descriptions that are not in English are left out.")
    return reader.contents("MSVD corpus table")


def read_mapping(file: CaptionFile) -> Contents | None:
    """Read MSVD's youtube_mapping.txt, which has a clip's file name and then its `vidN`. None for another form."""
    renames = []
    for _, line in file.lines:
        if not (match := re.fullmatch(r"(\S+)\s+(vid\d+)", line)):
            return None
        renames.append((match[2], match[1]))
    return Contents("MSVD name mapping", renames=renames) if renames else None
