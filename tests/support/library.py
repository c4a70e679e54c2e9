"""A small library of plain-coloured films, captioned by the example back end, and its table as a spreadsheet has it."""

import csv
from pathlib import Path

import numpy as np

from tests.support.commands import caption
from tests.support.videos import write_film

EXAMPLE = ["--plugin", Path(__file__).parents[2] / "examples/backend.py", "--model", "main-colour"]
COLOURS = {"red": (200, 40, 40), "green": (40, 160, 60), "blue": (40, 80, 200), "pale": (220, 220, 220)}
TABLE = Path("out/captions.csv")
HISTORY = Path("out/corrections.jsonl")


def film(name, *colours):
    """Two seconds of each."""
    (path := Path("videos", name)).parent.mkdir(parents=True, exist_ok=True)
    write_film(path, [np.full((10, 48, 64, 3), COLOURS[colour], np.uint8) for colour in colours], 5, (64, 48))
    return path


def run(*options, model=EXAMPLE):
    """Gives what it said, on one line."""
    result = caption("videos", *model, "--write", "csv", "--out", "out", *options)
    assert result.exit_code == 0, result.output
    return " ".join(result.output.split())


def table(path=TABLE):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def column(name):
    return [row.get(name, "") for row in table()]


def save(rows, delimiter=",", above="", encoding="utf-8-sig"):
    with TABLE.open("w", encoding=encoding, errors="replace", newline="") as file:
        file.write(above)
        writer = csv.DictWriter(file, list({name: None for row in rows for name in row}), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


def correct(number, **cells):
    rows = table()
    rows[number] |= cells
    save(rows)
