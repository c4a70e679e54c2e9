"""MSVD's own files."""

import re
from dataclasses import replace

from reelcap.data.captions.caption_file import CaptionFile
from reelcap.data.captions.forms.table import find_table
from reelcap.data.captions.reader import Reader
from reelcap.data.captions.records import Contents

_CLIP = ("videoid", "start", "end")
_ITS_OWN = {"workerid", "annotationtime"}
_FIRST_CLIPS = {"-4wsuPCjDBc", "bQJQGoJF7_k", "eyhzdC936uk"}  # of its three splits


def read_corpus(source: CaptionFile) -> Contents | None:
    """MSVD's original table, video_corpus.csv: a clip is VideoID_Start_End, and descriptions come in many languages.

    A table with these columns and no other sign of MSVD is anybody's, and is read as spans.
    """
    table = find_table(source)
    if table is None or not {*_CLIP, "description"} <= set(names := table.names):
        return None
    if not _ITS_OWN & set(names) and not _FIRST_CLIPS & {cells[names.index("videoid")] for _, cells in table.rows()}:
        return None
    rows, foreign = [], 0
    for number, cells in table.rows():
        cell = dict(zip(names, cells, strict=True))
        if cell.get("language", "English").casefold() == "english":
            cells[names.index("videoid")] = cell["videoid"] and "_".join(cell[name] for name in _CLIP)
            rows.append((number, cells))
        else:
            foreign += 1
    reader = Reader(source.path, replace(source.settings, spans=False))
    reader.rows(table.header, rows, table.where)
    if foreign:
        reader.notes[f"{source.path}: {foreign:,} descriptions that are not in English are left out."] = None
    return reader.contents("MSVD corpus table")


def read_mapping(source: CaptionFile) -> Contents | None:
    """MSVD's youtube_mapping.txt: a clip's file name, then the `vidN` that the caption files call it."""
    renames = []
    for _, line in source.lines:
        if not (match := re.fullmatch(r"(\S+)\s+(vid\d+)", line)):
            return None
        renames.append((match[2], match[1]))
    return Contents("MSVD name mapping", renames=renames) if renames else None
