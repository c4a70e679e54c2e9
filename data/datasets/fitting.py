"""Spans held against the real lengths of their files."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from data.datasets.dataset import Dataset
from data.ids import counted_note
from data.spans import is_all_of

_ROUNDING_SECONDS = 0.05
"""Published ends are often past the last frame by this much, which is not worth a word."""


def fit_spans(dataset: Dataset, durations: Mapping[Path, float]) -> Dataset:
    spans_in = Counter(clip.path for clip in dataset.clips.values() if clip.path)
    clips, whole, trimmed, outside = {}, [], [], []
    for name, clip in dataset.clips.items():
        if clip.span and clip.path and (duration := durations.get(clip.path)):
            start, end = clip.span
            if spans_in[clip.path] == 1 and is_all_of(clip.span, duration):
                whole += [name] if start > _ROUNDING_SECONDS else []
                clip = replace(clip, span=None)
            elif start >= duration - 0.001:
                outside.append(name)
                continue
            else:
                trimmed += [name] if start < 0 or duration + _ROUNDING_SECONDS < end < math.inf else []
                clip = replace(clip, span=(max(0.0, start), min(end, duration)))
        clips[name] = clip
    notes = [
        *dataset.notes,
        *counted_note("Files that are as long as their one span, and so are not cut again", whole),
        *counted_note("Spans that run past an end of their video, trimmed", trimmed),
        *counted_note("Spans that begin after the end of their video, left out", outside),
    ]
    return replace(dataset, clips=clips, notes=notes)
