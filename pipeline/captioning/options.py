"""What may be asked of `caption`, checked without loading a model."""

import math
from dataclasses import asdict

from data.errors import InputError
from data.video.grid import Cutting, Scenes
from pipeline.settings.records import Settings

MIN_WINDOW_SECONDS, MOST_CANDIDATES = 0.5, 100


def cutting_of(window_seconds: float | None, scenes: bool, settings: Settings) -> Cutting:
    if window_seconds is None:
        return Scenes(**asdict(settings.scenes)) if scenes else None
    if scenes:
        raise InputError("Give --scenes or --window, not both. To divide long shots, --set scenes.max_seconds=N.")
    if not MIN_WINDOW_SECONDS <= window_seconds < math.inf:
        raise InputError(f"A window of {window_seconds:g} s cannot be used. Give {MIN_WINDOW_SECONDS} s or more.")
    return float(window_seconds)


def require_n_best(n_best: int) -> None:
    if not 1 <= n_best <= MOST_CANDIDATES:
        raise InputError(f"The number of captions must be from 1 to {MOST_CANDIDATES}, not {n_best}.")
