"""Videos with any channels and tracks of sound."""

from fractions import Fraction

import av
import numpy as np

from tests.support.odd_videos import LOSSLESS
from tests.support.videos import SOUND_RATE, clock_frame


def tone(hertz, seconds=1.0, amplitude=0.2):
    return amplitude * np.sin(2 * np.pi * hertz * np.arange(round(seconds * SOUND_RATE)) / SOUND_RATE)


def write_sound(path, *tracks, codec="pcm_s16le", languages=(), default=None):
    """Each track is a layout of FFmpeg's and a wave for each of its channels."""
    with av.open(str(path), "w") as container:
        film = ("mpeg2video", {}) if path.suffix == ".mxf" else ("libx264", LOSSLESS)
        pictures = container.add_stream(film[0], 25, film[1], width=96, height=64)
        streams = [container.add_stream(codec, rate=SOUND_RATE, layout=layout) for layout, _ in tracks]
        for stream, language in zip(streams, languages, strict=False):
            stream.metadata["language"] = language
        if default is not None:
            streams[default].disposition = av.stream.Disposition.default
        step = SOUND_RATE // 25
        for number in range(len(tracks[0][1][0]) // step):
            frame = av.VideoFrame.from_ndarray(clock_frame(number / 25), format="rgb24")
            frame.pts = number
            container.mux(pictures.encode(frame))
            for stream, (layout, waves) in zip(streams, tracks, strict=True):
                interleaved = np.stack([wave[number * step :][:step] for wave in waves], axis=1).astype(np.float32)
                samples = av.AudioFrame.from_ndarray(interleaved.reshape(1, -1), format="flt", layout=layout)
                samples.sample_rate = SOUND_RATE
                samples.time_base = Fraction(1, SOUND_RATE)
                samples.pts = number * step
                container.mux(stream.encode(samples))
        for stream in (pictures, *streams):
            container.mux(stream.encode())
    return path


def mono_tracks(*waves):
    return [("mono", [wave]) for wave in waves]
