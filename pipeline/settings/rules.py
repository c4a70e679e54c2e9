"""What holds for a setting beyond its type and range. A field names its rules, and a table's hold for all in it."""

from dataclasses import field
from enum import Flag, auto
from typing import Any


class Rule(Flag):
    NONE = 0
    SHARED = auto()
    """Models that run together share one dataset, one extraction and one machine, so they cannot differ in it."""
    SAME_RUN = auto()
    """It says how the machine or the finished model is used, so changing it makes no other run."""
    AFTER_TRAINING = auto()
    """It may be changed for a model that is already trained."""
    NOT_INHERITED = auto()
    """It held only for a model's training data and machine, so it is back at its default when the model is used."""
    PATH = auto()
    """It may name a local file or folder."""
    NAMES_WEIGHTS = auto()
    """It decides what must be downloaded."""
    NOT_METHOD = auto()
    """A run that differs from a paper's preset only in such settings still has the paper's method."""
    SATURATES = auto()
    """Settings files of version 1 had no upper limits. Beyond this one's, a value meant what the limit does."""
    ADDED = auto()
    """A release lacked it. While it says what that release did, it stays out of cache keys and of a run's identity."""


def setting(default: Any, *limits: float, rules: Rule, version_1: Any = None) -> Any:
    """A field with rules. `default` may be the class of a table. `version_1` is the first release's, if it differs."""
    metadata = {"range": limits, "rules": rules, "version_1": version_1}
    if isinstance(default, type):
        return field(default_factory=default, metadata=metadata)
    return field(default=default, metadata=metadata)
