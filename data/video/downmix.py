"""How many channels become one, so that nothing that a listener would hear is drowned or cancelled.

Each channel adds to the *mid*, which both ears share, and to the *side*, by which they differ. The side is then
turned by 90 degrees and added to the mid. So a sound keeps its power whether its channels are in phase or not.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby

import av
import numpy as np

CENTRE = "FC"
FRONT_PAIR = ("FL", "FR", "FLC", "FRC", "DL", "DR")
USUAL_LAYOUTS = {6: "5.1", 8: "7.1"}
"""What players take a track of so many unnamed channels for."""
SPEECH_SHARE = 0.15
"""How much of the other channels is heard beside the centre, for speech. Some voices are off screen."""

TURN_REACH = 256
"""How many samples on each side the turn by 90 degrees needs. At 16 kHz it is exact down to about 60 Hz."""
_OFFSETS = np.arange(-TURN_REACH, TURN_REACH + 1)
_TURN = np.divide(2, np.pi * _OFFSETS, out=np.zeros(len(_OFFSETS)), where=_OFFSETS % 2 == 1) * np.hamming(len(_OFFSETS))
"""The taps of a Hilbert transform."""

PHASE_RATE_HZ = 8000
VOICE_HZ = slice(200, PHASE_RATE_HZ // 2)
"""Phase is judged in this band, so that neither wind nor a bass line decides it."""
OUT_OF_PHASE = 2
"""A second is out of phase if its side has this many times the power of its mid. Unrelated channels give 1."""
QUIETEST_POWER = 1e-6
"""-60 dB. The phase of anything quieter does not count."""

Weights = np.ndarray  # float32 (channels, 2): what each channel adds to the mid and to the side


@cache
def channel_weights(names: tuple[str, ...], for_speech: bool) -> Weights:
    """The weights of the channels that have these names of FFmpeg's, after ITU-R BS.775.

    `for_speech` prefers the centre, which holds a film's dialogue.
    """
    if len(names) == 1 or names[0] == "AMBI0":  # the first channel of Ambisonics has all directions
        return np.array([(1, 0)] + [(0, 0)] * (len(names) - 1), np.float32)
    is_guess = len(set(names)) < len(names)
    if is_guess and len(names) in USUAL_LAYOUTS:
        names = channel_names(av.AudioLayout(USUAL_LAYOUTS[len(names)]))
    elif is_guess:
        return _pair_weights(len(names))
    weights = np.array([_speaker_weights(name, is_guess) for name in names], np.float32)
    if for_speech and CENTRE in names:
        weights *= SPEECH_SHARE
        weights[names.index(CENTRE)] = 1, 0
    return weights


def track_weights(names: tuple[str, ...], for_speech: bool) -> Weights:
    """The weights of mono tracks whose channels have these names.

    Eight unnamed tracks are not taken for 7.1, since cameras and broadcasters put other things there.
    """
    if len(names) == 8 and len(set(names)) == 1:
        return _pair_weights(len(names))
    return channel_weights(names, for_speech)


def _pair_weights(channels: int) -> Weights:
    """The weights of channels that go to the left and the right in turn, as a video editor plays a camera's."""
    return np.array([(0.5, 0.5 * (-1) ** channel) for channel in range(channels)], np.float32)


def channel_names(layout: av.AudioLayout) -> tuple[str, ...]:
    return tuple(channel.name for channel in layout.channels)


def _speaker_weights(name: str, is_guess: bool) -> tuple[float, float]:
    """What a loudspeaker adds to the mid and the side. The subwoofer is left out, unless it may be a microphone."""
    if name == CENTRE:
        return 0.5**0.5, 0
    if name.startswith("LFE") and not is_guess:
        return 0, 0
    level = 0.5 if name in FRONT_PAIR else 0.5**1.5
    if name.endswith(("L", "LC")):
        return level, level
    if name.endswith(("R", "RC")):
        return level, -level
    return 0.5, 0


def joined(mid: np.ndarray, side: np.ndarray) -> np.ndarray:
    """The mid plus the turned side, without the `TURN_REACH` samples at each end."""
    return mid[TURN_REACH:-TURN_REACH] + np.convolve(side, _TURN.astype(np.float32), "valid")


def is_plain(frames: Iterable[av.AudioFrame]) -> bool:
    """Whether the mean of the channels will do for a track: it is never more than stereo, nor out of phase."""
    for (*_, channels), alike in groupby(frames, form_of):
        if channels > 2:
            return False
        if channels == 2 and any(map(_is_out_of_phase, _seconds(alike))):
            return False
    return True


def form_of(frame: av.AudioFrame) -> tuple[str, str, int, int]:
    """A frame's format, layout, rate and number of channels. A broadcast may change these part-way."""
    layout = frame.layout
    return frame.format.name, layout.name, frame.sample_rate, layout.nb_channels


def _seconds(frames: Iterable[av.AudioFrame]) -> Iterator[np.ndarray]:
    """Each second of stereo frames of one form, as float32 (2, samples). The last may be shorter."""
    gathering = av.AudioResampler(format="fltp", rate=PHASE_RATE_HZ, frame_size=PHASE_RATE_HZ)
    for frame in frames:
        yield from (second.to_ndarray() for second in gathering.resample(frame))
    yield from (second.to_ndarray() for second in gathering.resample(None))


def _is_out_of_phase(second: np.ndarray) -> bool:
    left, right = np.fft.rfft(np.nan_to_num(second, posinf=0, neginf=0), PHASE_RATE_HZ, norm="forward")[:, VOICE_HZ]
    mid_power = np.square(np.abs(left + right)).sum() / 2
    side_power = np.square(np.abs(left - right)).sum() / 2
    return bool(side_power > max(OUT_OF_PHASE * mid_power, QUIETEST_POWER))
