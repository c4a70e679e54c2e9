"""A video's shots, found in one pass over small frames: hard cuts by PySceneDetect, the rest by `transitions`."""

import math
from bisect import bisect
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise

import numpy as np

from reelcap.data.spans import Span
from reelcap.data.video.container.opening import Tick
from reelcap.data.video.faults import Unreadable
from reelcap.data.video.grid import Scenes
from reelcap.data.video.pictures import Pictures
from reelcap.data.video.scan import Scan
from reelcap.data.video.shots.transitions import TransitionDetector

SHORT_SIDE = 96


def find_scenes(scan: Scan, wanted: Scenes, tick: Tick) -> list[Span]:
    """The spans of a video's shots, joined or divided to the `wanted` lengths."""
    return tidy_scenes(_cuts(scan, wanted.threshold, tick), scan.end_seconds, wanted, scan.start_seconds)


def _cuts(scan: Scan, threshold: float, tick: Tick) -> dict[float, float]:
    """The time and strength of each change of shot. PySceneDetect is given frame numbers, since the rate may vary."""
    from scenedetect import AdaptiveDetector, FrameTimecode

    detector = AdaptiveDetector(threshold, min_scene_len=0)
    pictures = Pictures(scan, tick)
    cuts = {}
    transitions = TransitionDetector()
    recent: deque[np.ndarray] = deque(maxlen=detector.event_buffer_length + 2)  # it tells of a cut some frames late
    with suppress(Unreadable):  # reading the scenes comes upon the same damage, after giving those before it
        for number, seconds in enumerate(scan.frame_seconds):
            recent.append(np.ascontiguousarray(pictures.frame(number, SHORT_SIDE)[..., ::-1]))
            transitions.add(float(seconds), recent[-1])
            for cut in detector.process_frame(FrameTimecode(number, 25.0), recent[-1]):
                frames_since = number - cut.frame_num
                before = recent[-2 - frames_since].astype(np.int16)
                after = recent[-1 - frames_since].astype(np.int16)
                cuts[float(scan.frame_seconds[cut.frame_num])] = float(np.abs(after - before).mean())
    return transitions.boundaries(cuts)


def tidy_scenes(
    cuts: Mapping[float, float], end_seconds: float, wanted: Scenes, start_seconds: float = 0.0
) -> list[Span]:
    """The spans between `cuts`, which has each cut's strength by its time.

    Of cuts that would make too short a shot, the strongest stays. A shot that is too long is divided evenly.
    """
    edges = [start_seconds, end_seconds]
    for cut in sorted(cuts, key=lambda cut: -cuts[cut]):
        position = bisect(edges, cut)
        if (
            start_seconds < cut < end_seconds
            and min(cut - edges[position - 1], edges[position] - cut) >= wanted.min_seconds
        ):
            edges.insert(position, cut)
    spans: list[Span] = []
    for start, end in pairwise(edges):
        parts = math.ceil((end - start) / wanted.max_seconds)
        spans += pairwise(np.linspace(start, end, parts + 1).tolist())
    return spans
