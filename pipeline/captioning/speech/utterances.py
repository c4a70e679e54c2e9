"""The stretches of a sound in which someone speaks. Whisper gets only these, since it invents words for music."""

import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from reelcap.extractors.spec import SAMPLE_RATE_HZ

FRAME_SAMPLES = 512
"""What Silero's detector judges at once."""
_SECOND = SAMPLE_RATE_HZ / FRAME_SAMPLES
PAUSE, SHORTEST, LONGEST, MARGIN = (round(seconds * _SECOND) for seconds in (0.5, 0.25, 20, 0.2))
"""In frames: the silence that ends an utterance, its least and most speech, and what Whisper also hears each side."""
IS_SPEECH = 0.5
"""The least probability. A lower one for going on would have cues linger over music."""


@dataclass(frozen=True)
class Utterance:
    start_seconds: float
    end_seconds: float
    samples: np.ndarray
    """With a margin on each side."""


def load_detector() -> Any:
    threads = torch.get_num_threads()
    from silero_vad import load_silero_vad

    torch.set_num_threads(threads)  # which importing it sets to 1 for the whole process
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # of torch.jit.load
        return load_silero_vad()


def speech_probabilities(detector: Any, pieces: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, float]]:
    """Each frame of a sound that comes in pieces, with the probability that it is speech."""
    detector.reset_states()
    left = np.zeros(0, np.float32)
    for piece in pieces:
        samples = np.concatenate([left, piece])
        whole, left = np.split(samples, [len(samples) - len(samples) % FRAME_SAMPLES])
        for frame in whole.reshape(-1, FRAME_SAMPLES):
            with torch.no_grad():
                probability = float(detector(torch.from_numpy(frame), SAMPLE_RATE_HZ))
            yield frame.copy(), probability


def utterances(frames: Iterable[tuple[np.ndarray, float]]) -> Iterator[Utterance]:
    """One that is too long is divided at the likeliest pause of its second half. No more than that is ever held."""
    held: deque[tuple[np.ndarray, float]] = deque(maxlen=LONGEST + PAUSE + 2 * MARGIN)
    first, last, count = -1, -1, 0  # the first and last frames of speech, and the frames read

    def finished(stop: int, margin: int = MARGIN) -> Iterator[Utterance]:
        if stop - first >= SHORTEST:
            oldest = count - len(held)
            samples = [frame for frame, _ in list(held)[max(first - lead - oldest, 0) : stop + margin - oldest]]
            yield Utterance(first / _SECOND, stop / _SECOND, np.concatenate(samples))

    lead = MARGIN
    for count, (frame, probability) in enumerate(frames, start=1):
        held.append((frame, probability))
        if probability >= IS_SPEECH:
            first, last = count - 1 if first < 0 else first, count - 1
        if first >= 0 and count - last > PAUSE:
            yield from finished(last + 1)
            first, lead = -1, MARGIN
        elif first >= 0 and last + 1 - first >= LONGEST:
            recent = [likelihood for _, likelihood in list(held)[-LONGEST // 2 :]]
            yield from finished(cut := count - len(recent) + int(np.argmin(recent)), margin=0)
            first, lead = cut, 0
    if first >= 0:
        yield from finished(last + 1)
