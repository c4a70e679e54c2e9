"""A sweep file: named rows of changed settings, a curve over one setting or a grid over several, and the seeds."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from reelcap.data.errors import InputError
from reelcap.pipeline.settings.keys import checked, flatten
from reelcap.pipeline.settings.loading import (
    PRESETS,
    load_settings,
    locate,
    read_toml,
    require_shared,
    split_override,
    values_of,
)
from reelcap.pipeline.settings.records import Settings

SWEEPS = Path(__file__).parent / "sweeps"
VERSION = 2
"""Version 2 added `[grid]`."""
MOST_COMBINATIONS = 1000
_KEYS = {
    "title": str,
    "preset": str,
    "split": str,
    "seeds": list,
    "baseline": str,
    "rows": dict,
    "curve": dict,
    "grid": dict,
    "paper": dict,
}


@dataclass(frozen=True, kw_only=True)
class Sweep:
    title: str
    preset: str
    split: str
    seeds: list[int]
    rows: dict[str, list[str]]
    """Each row's KEY=VALUE changes."""
    baseline: str
    """The row against which the others' gains are measured."""
    curve: str = ""
    """The setting whose values the rows are, if they make a curve."""
    is_grid: bool = False
    paper: dict[str, Any] = field(default_factory=dict)
    """Dataset -> row -> metric -> the published figure."""

    def settings(self, overrides: Sequence[str] = ()) -> dict[str, Settings]:
        """Each row's settings. Rows that cannot run together, or that are the same run, are refused."""
        if any(split_override(override)[0] == "seed" for override in overrides):
            raise InputError("--set seed has no effect on a sweep. Give `seeds` in its file, or --seeds N.")
        rows = {name: self._row_settings(name, overrides) for name in self.rows}
        if any(settings.train.keep_captions for settings in rows.values()):  # so rows of one model train it once
            for name, settings in rows.items():
                rows[name] = replace(settings, train=replace(settings.train, keep_captions=True))
        require_shared(rows, self.title)
        self._require_distinct(rows)
        return rows

    def _require_distinct(self, rows: Mapping[str, Settings]) -> None:
        """Refuse a row that is the same run as an earlier one.

        A grid may have such rows, as where step 2's rate meets no step 2, if each of its values counts in some row.
        """
        runs = [settings.effective() for settings in rows.values()]
        names = list(rows)
        first_alike = {name: names[runs.index(run)] for name, run in zip(names, runs, strict=True)}
        changes_that_count = {change for name in first_alike.values() for change in self.rows[name]}
        for name, first in first_alike.items():
            if name != first and not (self.is_grid and changes_that_count.issuperset(self.rows[name])):
                raise InputError(
                    f"The rows {first!r} and {name!r} are the same run under {Path(self.preset).stem}. They may need "
                    "a preset of the other model, or a step 2 (--set step2.epochs=N)."
                )

    def _row_settings(self, row: str, overrides: Sequence[str]) -> Settings:
        """One row's settings, in which its own changes win. A row with a step 2 keeps that step's weights."""
        changes = self.rows[row]
        settings = load_settings(self.preset, [*overrides, *changes], called=f"{self.title}, row {row}")
        if settings.step2.epochs:
            return load_settings(self.preset, ["step2.keep=own", *overrides, *changes])
        return settings


def load_sweep(name: str, preset: str | None = None, seeds: Sequence[int] | None = None) -> Sweep:
    """The ready sweep of this name, or the one in this file. `preset` and `seeds` replace the file's."""
    path = locate(name, SWEEPS, "sweep")
    table, _ = read_toml(path, newest=VERSION)
    for key, value in table.items():
        if key not in _KEYS or not isinstance(value, _KEYS[key]):
            raise InputError(f"{path}: {key!r} is unknown or of the wrong type. A sweep has {', '.join(_KEYS)}.")
    row_tables = _row_tables(table, path)
    if any("seed" in row for row in row_tables.values()):
        raise InputError(f"{path}: a row cannot set the seed, since every row runs with each of `seeds`.")
    if not preset:
        if "preset" not in table:
            raise InputError(f"{path}: names no preset. Add one, or give --preset.")
        preset = str(locate(table["preset"], PRESETS, "preset", path.parent))
    seeds = [checked("seed", seed, str(path)) for seed in seeds or table.get("seeds") or [0, 1, 2]]
    rows = {}
    for row, row_table in row_tables.items():
        values = values_of(row_table, f"{path}, row {row}", path.parent)
        rows[row] = [f"{key}={value}" for key, value in values.items()]
    sweep = Sweep(
        title=table.get("title", path.stem),
        preset=preset,
        split=table.get("split", "val"),
        seeds=list(dict.fromkeys(seeds)),
        rows=rows,
        baseline=table.get("baseline", next(iter(rows))),
        curve=next((key for key, _ in flatten(table.get("curve", {}))), ""),
        is_grid=bool(table.get("grid")),
        paper=table.get("paper", {}),
    )
    if sweep.split not in ("val", "test") or sweep.baseline not in sweep.rows:
        raise InputError(f'{path}: split must be "val" or "test", and baseline one of {", ".join(sweep.rows)}.')
    return sweep


def _row_tables(table: dict[str, Any], path: Path) -> dict[str, dict]:
    """Each row's table of settings in a sweep file, by the row's name."""
    rows = table.get("rows", {})
    curve = _value_lists(table, "curve", path)
    grid = _value_lists(table, "grid", path)
    if sum(map(bool, (rows, curve, grid))) != 1 or not all(isinstance(row, dict) for row in rows.values()):
        raise InputError(f"{path}: give one of these: tables [rows.NAME] of settings, a [curve] or a [grid].")
    if len(curve) > 1:
        raise InputError(f"{path}: a [curve] has one setting. For every combination of several, write [grid].")
    if curve:
        key, values = curve.popitem()
        return {str(value): {key: value} for value in values}
    if grid:
        return _combinations(grid, path)
    return rows


def _value_lists(table: dict[str, Any], name: str, path: Path) -> dict[str, list]:
    """The values to try of each setting in a sweep file's table of this name, by dotted key."""
    lists = dict(flatten(table.get(name, {})))
    for key, values in lists.items():
        if not (isinstance(values, list) and values):
            raise InputError(f"{path}: in [{name}], {key} needs a list of one or more values, in square brackets.")
    return lists


def _combinations(grid: dict[str, list], path: Path) -> dict[str, dict]:
    """A row for each combination of a grid's values, with a name such as "steps=8, sbat.dropout=0.1"."""
    count = math.prod(map(len, grid.values()))
    if count > MOST_COMBINATIONS:
        raise InputError(f"{path}: the [grid] has {count:,} combinations, and the limit is {MOST_COMBINATIONS:,}.")
    rows = {}
    for values in itertools.product(*grid.values()):
        row = dict(zip(grid, values, strict=True))
        rows[", ".join(f"{key}={value}" for key, value in flatten(row))] = row
    return rows
