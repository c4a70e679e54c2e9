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
    curve: str = ""
    """The setting whose values the rows are, if they make a curve."""
    paper: dict[str, Any] = field(default_factory=dict)
    """Dataset -> row -> metric -> the published figure."""

    def settings(self, overrides: Sequence[str] = ()) -> dict[str, Settings]:
        """By row. A row's own changes win over `overrides`. A row with a step 2 is scored with that step's weights."""
        rows = {row: load_settings(self.preset, [*overrides, *changes]) for row, changes in self.rows.items()}
        for row, changes in self.rows.items():
            if rows[row].step2.epochs:
                rows[row] = load_settings(self.preset, ["step2.keep=own", *overrides, *changes])
        if any(settings.train.keep_captions for settings in rows.values()):  # so rows of one model train it once
            rows = {row: replace(one, train=replace(one.train, keep_captions=True)) for row, one in rows.items()}
        require_shared(rows, self.title)
        for row, settings in rows.items():
            if (twin := next(name for name in rows if rows[name].effective() == settings.effective())) != row:
                raise InputError(
                    f"The rows {twin!r} and {row!r} are the same run under {self.preset}. They may need a preset of "
                    "the other model, or a step 2 (--set step2.epochs=N)."
                )
        return rows


def load_sweep(name: str, preset: str | None = None, seeds: Sequence[int] | None = None) -> Sweep:
    """`preset` and `seeds` replace the file's."""
    path = locate(name, SWEEPS, "sweep")
    table, _ = read_toml(path, newest=1)
    for key, value in table.items():
        if not isinstance(value, _KEYS.get(key, ())):
            raise InputError(f"{path}: {key!r} is unknown or of the wrong type. A sweep has {', '.join(_KEYS)}.")
    changes, curve = table.get("rows", {}), dict(flatten(table.get("curve", {})))
    if len(curve) == 1 and not changes and isinstance(values := next(iter(curve.values())), list):
        changes = {str(value): dict.fromkeys(curve, value) for value in values}
    elif curve or not changes or not all(isinstance(row, dict) for row in changes.values()):
        raise InputError(f"{path}: give tables [rows.NAME] of settings, or a [curve] of one setting with a list.")
    if any("seed" in row for row in changes.values()):
        raise InputError(f"{path}: a row cannot set the seed, since every row runs with each of `seeds`.")
    if not (preset or "preset" in table):
        raise InputError(f"{path}: names no preset. Add one, or give --preset.")
    sweep = Sweep(
        title=table.get("title", path.stem),
        preset=preset or str(locate(table["preset"], PRESETS, "preset", path.parent)),
        split=table.get("split", "val"),
        seeds=list(
            dict.fromkeys(checked("seed", seed, str(path)) for seed in seeds or table.get("seeds") or [0, 1, 2])
        ),
        rows={
            row: [f"{key}={value}" for key, value in values_of(settings, f"{path}, row {row}", path.parent).items()]
            for row, settings in changes.items()
        },
        baseline=table.get("baseline", next(iter(changes))),
        curve=next(iter(curve), ""),
        paper=table.get("paper", {}),
    )
    if sweep.split not in ("val", "test") or sweep.baseline not in sweep.rows:
        raise InputError(f'{path}: split must be "val" or "test", and baseline one of {", ".join(sweep.rows)}.')
    return sweep
