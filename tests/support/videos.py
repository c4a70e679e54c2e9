"""Tiny generated clips whose frames show their own time."""

from fractions import Fraction

import av
import numpy as np

BITS = 12
SOUND_RATE = 48_000
MSVD_WITH_CUTS = ("0lh_U", "1RchF", "IhwPQ", "Kqb-m", "PeUHy", "cnsjm", "glrij", "j2Dhf", "xCFCX")
"""Clips that have cuts of their own, model-labelled from the frames on both sides of each."""


def clock_frame(seconds, size=(96, 64), seed=0):
    """Red on top, a colour of the seed's below, and between them bars that give hundredths of a second in binary."""
    width, height = size
    frame = np.zeros((height, width, 3), np.uint8)
    frame[: height // 4] = (255, 0, 0)
    frame[-height // 4 :] = (0, *np.random.default_rng(seed).integers(0, 256, 2))
    lit = (round(seconds * 100) >> (np.arange(width) * BITS // width)) & 1
    frame[height // 4 : -height // 4] = 255 * lit[None, :, None]
    return frame


def shown_seconds(frame):
    """Read the bars of an upright frame."""
    height, width, _ = frame.shape
    return sum(1 << bit for bit in range(BITS) if frame[height // 2, int((bit + 0.5) * width / BITS), 1] > 128) / 100


def write_video(
    path,
    seconds=1.0,
    sound=False,
    seed=0,
    *,
    rate=25,
    size=(96, 64),
    codec="libx264",
    pixel_format="yuv420p",
    pixel_aspect=None,
    turn=None,
    sound_start=0.0,
    sound_codec="aac",
    options=None,
    container_options=None,
):
    """Sound is a sine of amplitude 0.5 in two channels: 440 Hz plus 10 a seed, and four times that from half-way.

    `turn` is (degrees, mirrored): frames are stored so that a player must do that to show them upright.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    degrees, mirrored = turn or (0, False)
    with av.open(str(path), "w", options=container_options) as container:
        pictures = container.add_stream(codec, rate=rate, options=options)
        pictures.width, pictures.height = size[::-1] if degrees % 180 else size
        pictures.pix_fmt, pictures.thread_count = pixel_format, 1
        if pixel_aspect:
            pictures.codec_context.sample_aspect_ratio = pixel_aspect
        if turn:
            pictures.set_display_rotation(degrees, hflip=mirrored)
        track = container.add_stream(sound_codec, rate=SOUND_RATE, layout="stereo") if sound else None
        for index in range(round(seconds * rate)):
            upright = clock_frame(index / rate, size, seed)
            stored = np.rot90(upright[:, ::-1] if mirrored else upright, -degrees // 90)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(stored), format="rgb24")
            frame.pts = index
            container.mux(pictures.encode(frame))
        container.mux(pictures.encode())
        if track:
            times = np.arange(round(sound_start * SOUND_RATE), round(seconds * SOUND_RATE)) / SOUND_RATE
            hertz = (440 + 10 * (seed % 100)) * np.where(times < seconds / 2, 1, 4)
            wave = (0.5 * np.sin(2 * np.pi * hertz * times)).astype(np.float32)
            samples = av.AudioFrame.from_ndarray(np.stack([wave, wave]), format="fltp", layout="stereo")
            samples.sample_rate, samples.time_base = SOUND_RATE, Fraction(1, SOUND_RATE)
            samples.pts = round(sound_start * SOUND_RATE)
            container.mux(track.encode(samples))
            container.mux(track.encode())
    return path


def write_film(path, shots, rate=25, size=(320, 240)):
    """Shots, each an iterable of RGB frames of any size, one after another. Returns the times of the cuts."""
    ends, count = [], 0
    with av.open(str(path), "w") as container:
        pictures = container.add_stream("libx264", rate=rate, options={"preset": "ultrafast"})
        pictures.width, pictures.height = size
        for shot in shots:
            for pixels in shot:
                frame = av.VideoFrame.from_ndarray(pixels, format="rgb24").reformat(*size)
                frame.pts, count = count, count + 1
                container.mux(pictures.encode(frame))
            ends.append(count / rate)
        container.mux(pictures.encode())
    return ends[:-1]


def write_tracks(path, *tracks, default=None, marks=None):
    """Each track is a number of frames and a size. The clock of each begins 10 s after that of the one before.

    `default` is the track that is marked so, and `marks` are attributes for each encoder.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        streams = [
            container.add_stream("libx264", rate=25, width=width, height=height) for _, (width, height) in tracks
        ]
        if default is not None:
            streams[default].disposition = av.stream.Disposition.default
        for stream in streams:
            for name, value in {"thread_count": 1, **(marks or {})}.items():
                setattr(stream.codec_context, name, value)
        for at, (stream, (count, size)) in enumerate(zip(streams, tracks, strict=True)):
            for number in range(count):
                frame = av.VideoFrame.from_ndarray(clock_frame(10 * at + number / 25, size), format="rgb24")
                frame.pts = number
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    return path


def panning(seconds, seed, rate=25):
    """A shot that moves slowly over a pattern of the seed's."""
    pattern = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8).repeat(32, 0).repeat(32, 1)
    return (np.ascontiguousarray(np.roll(pattern, number, axis=1)) for number in range(round(seconds * rate)))


def zero_packets(path, chosen):
    with av.open(path) as container:
        places = [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size][chosen]
    content = bytearray(path.read_bytes())
    for start, size in places:
        content[start : start + size] = bytes(size)
    path.write_bytes(content)
