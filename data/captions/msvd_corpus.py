"""MSVD's original table, video_corpus.csv: a clip is VideoID_Start_End, and descriptions come in many languages."""

from dataclasses import replace

from data.captions.fields import plain_name
from data.captions.records import Contents
from data.captions.source import Source
from data.captions.table import find_table


def read(source: Source) -> Contents | None:
    table = find_table(source)
    names = [plain_name(name) for name in table.header] if table else []
    if table is None or not {"videoid", "start", "end", "description"} <= set(names):
        return None
    rows, foreign = [], 0
    for cells, where in table.records():
        cell = dict(zip(names, cells, strict=True))
        if cell.get("language", "English").casefold() == "english":
            row = table.columns.read(cells, where)
            rows.append(replace(row, video=f"{row.video}_{cell['start']}_{cell['end']}"))
        else:
            foreign += 1
    notes = [f"{source.path}: {foreign:,} descriptions that are not in English are left out."] if foreign else []
    return Contents("MSVD corpus table", rows, notes=notes)
