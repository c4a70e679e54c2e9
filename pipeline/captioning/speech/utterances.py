"""The stretches of a sound in which someone speaks. Whisper gets only these, since it invents words for music."""

import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from reelcap.data.spans import Span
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
BREATH_FRAMES = round(0.16 * _FRAMES_A_SECOND)
"""A pause within an utterance is judged over this long, so that the silence before a consonant is none."""
BREATH_VOICE = 0.15
"""A pause between phrases has less than this share of the utterance's usual voice."""
SHORTEST_PART_SECONDS = 0.8
LONGEST_PHRASE_SECONDS = 5.0
IS_SPEECH = 0.5
"""The least probability of a frame of speech. A lower one within an utterance would have cues linger over music."""


@dataclass(frozen=True, eq=False)
class Utterance:
    start_seconds: float
    end_seconds: float
    samples: np.ndarray
    """Its sound, with a margin on each side."""
    probabilities: np.ndarray
    """For each frame of its sound, the probability that it is speech."""
    frames: range
    """The numbers of the frames of its sound, counted from the video's start."""

    @property
    def seconds(self) -> float:
        return self.end_seconds - self.start_seconds

    @property
    def cue_span(self) -> Span:
        """Its times as a cue has them."""
        return round(self.start_seconds, 3), round(self.end_seconds, 3)

    @property
    def sound_start_seconds(self) -> float:
        return self.frames.start / _FRAMES_A_SECOND

    def phrases(self) -> list["Utterance"]:
        """Its parts between the speaker's short pauses. A long one without any is divided all the same."""
        if self.seconds <= 2 * SHORTEST_PART_SECONDS:
            return [self]
        voice = self._voice()
        is_pause = voice[self._likeliest_pause() - self.frames.start] < BREATH_VOICE * np.median(voice)
        if is_pause or self.seconds > LONGEST_PHRASE_SECONDS:
            return [phrase for part in self.divided() for phrase in part.phrases()]
        return [self]

    def divided(self) -> tuple["Utterance", "Utterance"]:
        """Its two parts on either side of its likeliest pause."""
        pause = self._likeliest_pause()
        return self.part(self.frames.start, pause), self.part(pause, self.frames.stop)

    def part(self, start: int, stop: int) -> "Utterance":
        """What it has from one of the video's frames up to another. Its times are those of the speech in them."""
        low = start - self.frames.start
        high = stop - self.frames.start
        probabilities = self.probabilities[low:high]
        is_speech = probabilities >= IS_SPEECH
        first_spoken = start + int(is_speech.argmax())
        after_spoken = stop - int(is_speech[::-1].argmax())
        return Utterance(
            self.start_seconds if start == self.frames.start else first_spoken / _FRAMES_A_SECOND,
            self.end_seconds if stop == self.frames.stop else after_spoken / _FRAMES_A_SECOND,
            self.samples[low * FRAME_SAMPLES : high * FRAME_SAMPLES],
            probabilities,
            range(start, stop),
        )

    def _likeliest_pause(self) -> int:
        """The frame of the video at which it has least voice, of those that are not near either of its ends."""
        earliest = round((self.start_seconds + SHORTEST_PART_SECONDS) * _FRAMES_A_SECOND)
        latest = round((self.end_seconds - SHORTEST_PART_SECONDS) * _FRAMES_A_SECOND)
        return earliest + int(self._voice()[earliest - self.frames.start : latest - self.frames.start + 1].argmin())

    def _voice(self) -> np.ndarray:
        """How loud and how like speech its sound is around each frame."""
        loudness = self.samples.reshape(-1, FRAME_SAMPLES).std(axis=1)
        return np.convolve(loudness * self.probabilities, np.ones(BREATH_FRAMES), "same")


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
            first_frame = max(start - margin_before, oldest)
            heard = list(held)[first_frame - oldest : stop + margin_after - oldest]
            samples = np.concatenate([frame for frame, _ in heard])
            probabilities = np.array([probability for _, probability in heard])
            numbers = range(first_frame, first_frame + len(heard))
            yield Utterance(start / _FRAMES_A_SECOND, stop / _FRAMES_A_SECOND, samples, probabilities, numbers)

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
