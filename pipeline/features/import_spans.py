"""Imported features of whole videos, cut into those of the caption files' spans."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from data.datasets.dataset import Clip
from data.errors import InputError
from data.ids import IdIndex
from data.spans import is_all_of, with_span
from data.store.published import Published


def cut_into_spans(
    videos: Iterable[Published], clips: Sequence[Clip], rows_per_second: float | None, outside: list[str]
) -> Iterator[Published]:
    """Each video as it is, then its spans. Those that begin after its end are added to `outside`."""
    by_video = defaultdict(list)
    for clip in clips:
        if clip.span:
            by_video[clip.video].append(clip)
    index = IdIndex({video: [video] for video in by_video})
    for whole in videos:
        yield whole
        found, rows = index.closest(whole.video), len(whole.features)
        for clip in (its := by_video[found[0]] if len(found) == 1 else []):
            assert clip.span
            if not (duration := rows / rows_per_second if rows_per_second else clip.duration):
                raise InputError(
                    f"{whole.path}: to cut {clip.video} into spans its length is needed. Add --rows-per-second, or "
                    "give the caption file a `duration` field."
                )
            start, end = (0.0, duration) if len(its) == 1 and is_all_of(clip.span, duration) else clip.span
            if start >= duration:
                outside.append(clip.id)
                continue
            first, last = (
                math.floor(max(0, start) / duration * rows + 1e-9),
                math.ceil(min(1, end / duration) * rows - 1e-9),
            )
            yield Published(with_span(whole.video, clip.span), whole.path, whole.features[first : max(last, first + 1)])
