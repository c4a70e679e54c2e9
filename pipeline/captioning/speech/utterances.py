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
_FRAMES_A_SECOND = SAMPLE_RATE_HZ / FRAME_SAMPLES
PAUSE_FRAMES = round(0.5 * _FRAMES_A_SECOND)
"""The silence that ends an utterance."""
SHORTEST_FRAMES = round(0.25 * _FRAMES_A_SECOND)
LONGEST_FRAMES = round(20 * _FRAMES_A_SECOND)
MARGIN_FRAMES = round(0.2 * _FRAMES_A_SECOND)
"""What Whisper also hears on each side of an utterance."""
IS_SPEECH = 0.5
"""The least probability of a frame of speech. A lower one within an utterance would have cues linger over music."""


@dataclass(frozen=True)
class Utterance:
    start_seconds: float
    end_seconds: float
    samples: np.ndarray
    """Its sound, with a margin on each side."""


def load_detector() -> Any:
    """Silero's detector of speech, whose weights come inside its library."""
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
    """The stretches of speech among frames of sound, each of which comes with its probability of being speech.

    One that is too long is divided at the likeliest pause of its second half, so no more than that is ever held.
    """
    held: deque[tuple[np.ndarray, float]] = deque(maxlen=LONGEST_FRAMES + PAUSE_FRAMES + 2 * MARGIN_FRAMES)
    frames_read = 0
    start = None  # the first frame of the utterance that is going on, if one is
    stop = 0  # the frame after its last speech so far
    margin_before = MARGIN_FRAMES

    def finished(start: int, stop: int, margin_after: int) -> Iterator[Utterance]:
        """The utterance from one frame up to another, unless it is too short to be speech."""
        if stop - start >= SHORTEST_FRAMES:
            oldest = frames_read - len(held)
            heard = list(held)[max(start - margin_before - oldest, 0) : stop + margin_after - oldest]
            samples = np.concatenate([frame for frame, _ in heard])
            yield Utterance(start / _FRAMES_A_SECOND, stop / _FRAMES_A_SECOND, samples)

    for frame, probability in frames:
        held.append((frame, probability))
        frames_read += 1
        if probability >= IS_SPEECH:
            stop = frames_read
            if start is None:
                start = frames_read - 1
        if start is None:
            continue
        if frames_read - stop >= PAUSE_FRAMES:
            yield from finished(start, stop, MARGIN_FRAMES)
            start = None
            margin_before = MARGIN_FRAMES
        elif stop - start >= LONGEST_FRAMES:
            second_half = [likelihood for _, likelihood in list(held)[-LONGEST_FRAMES // 2 :]]
            pause = frames_read - len(second_half) + int(np.argmin(second_half))
            yield from finished(start, pause, margin_after=0)
            start = pause
            margin_before = 0  # or the words at the cut would be heard twice
    if start is not None:
        yield from finished(start, stop, MARGIN_FRAMES)
