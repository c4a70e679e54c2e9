"""A sweep file: named rows of changed settings, or a curve over one setting, each run with several seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from reelcap.data.errors import InputError
from reelcap.pipeline.settings.keys import checked, flatten
from reelcap.pipeline.settings.loading import PRESETS, load_settings, locate, read_toml, require_shared, values_of
from reelcap.pipeline.settings.records import Settings

SWEEPS = Path(__file__).parent / "sweeps"
_KEYS = {
    "title": str,
    "preset": str,
    "split": str,
    "seeds": list,
    "baseline": str,
    "rows": dict,
    "curve": dict,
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
    paper: dict[str, Any] = field(default_factory=dict)
    """Dataset -> row -> metric -> the published figure."""

    def settings(self, overrides: Sequence[str] = ()) -> dict[str, Settings]:
        """Each row's settings. Rows that cannot run together, or that are the same run, are refused."""
        rows = {name: self._row_settings(changes, overrides) for name, changes in self.rows.items()}
        if any(settings.train.keep_captions for settings in rows.values()):  # so rows of one model train it once
            for name, settings in rows.items():
                rows[name] = replace(settings, train=replace(settings.train, keep_captions=True))
        require_shared(rows, self.title)
        for name, settings in rows.items():
            first_alike = next(other for other in rows if rows[other].effective() == settings.effective())
            if first_alike != name:
                raise InputError(
                    f"The rows {first_alike!r} and {name!r} are the same run under {self.preset}. They may need a "
                    "preset of the other model, or a step 2 (--set step2.epochs=N)."
                )
        return rows

    def _row_settings(self, changes: Sequence[str], overrides: Sequence[str]) -> Settings:
        """One row's settings, in which its own `changes` win. A row with a step 2 keeps that step's weights."""
        settings = load_settings(self.preset, [*overrides, *changes])
        if settings.step2.epochs:
            return load_settings(self.preset, ["step2.keep=own", *overrides, *changes])
        return settings


def load_sweep(name: str, preset: str | None = None, seeds: Sequence[int] | None = None) -> Sweep:
    """The ready sweep of this name, or the one in this file. `preset` and `seeds` replace the file's."""
    path = locate(name, SWEEPS, "sweep")
    table, _ = read_toml(path, newest=1)
    for key, value in table.items():
        if key not in _KEYS or not isinstance(value, _KEYS[key]):
            raise InputError(f"{path}: {key!r} is unknown or of the wrong type. A sweep has {', '.join(_KEYS)}.")
    row_tables, curve = _row_tables(table, path)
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
        curve=curve,
        paper=table.get("paper", {}),
    )
    if sweep.split not in ("val", "test") or sweep.baseline not in sweep.rows:
        raise InputError(f'{path}: split must be "val" or "test", and baseline one of {", ".join(sweep.rows)}.')
    return sweep


def _row_tables(table: dict[str, Any], path: Path) -> tuple[dict[str, dict], str]:
    """Each row's table of settings in a sweep file, and the key of the curve, which is empty for named rows."""
    rows = table.get("rows", {})
    curve = dict(flatten(table.get("curve", {})))
    if rows and not curve and all(isinstance(row, dict) for row in rows.values()):
        return rows, ""
    if len(curve) == 1 and not rows:
        key, values = curve.popitem()
        if isinstance(values, list) and values:
            return {str(value): {key: value} for value in values}, key
    raise InputError(f"{path}: give tables [rows.NAME] of settings, or a [curve] of one setting with a list.")
