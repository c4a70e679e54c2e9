"""A video's version is its kinds. Before changing how some videos are read, see that one of them is among these."""

import io
from fractions import Fraction
from functools import cache, partial

import av
import numpy as np
import pytest
from PIL import Image

from reelcap.data.store.damage import REFUSALS
from reelcap.data.video.decode import decode
from reelcap.data.video.grid import Spread, Windows
from reelcap.data.video.kinds import KINDS, SOUND_KINDS, video_kinds
from reelcap.data.video.messages import DecodeRequest, Done, End, Frames, Listening, Patches, Start
from tests.support.odd_videos import LOSSLESS, write_cropped, write_cut_off, write_jumping, write_transparent
from tests.support.sounds import mono_tracks, tone, write_sound
from tests.support.videos import shown_seconds, write_tracks, write_video, zero_packets

SMALL, LARGE = (96, 64), (192, 128)
video = partial(write_video, options=LOSSLESS)
"""Lossless, so that the encoder's version and the processor play no part."""
loud = partial(video, sound=True, sound_codec="pcm_s16le")


def marked(**marks):
    return lambda path: write_tracks(path, (25, SMALL), marks=marks | {"options": LOSSLESS})


def tracks(*each, **more):
    return lambda path: write_tracks(path, *each, marks={"options": LOSSLESS}, **more)


def remuxed(path, sources, shift_seconds=0, keep=lambda packet: True, default=None):
    """The first source's pictures, and the sound of each."""
    with av.open(path, "w") as writing:
        opened = [av.open(source) for source in sources]
        given = [opened[0].streams.video[0], *(track for one in opened for track in one.streams.audio)]
        streams = {track: writing.add_stream_from_template(track) for track in given}
        if default:
            streams[given[default]].disposition = av.stream.Disposition.default
        for one in opened:
            for packet in one.demux():
                if packet.size and packet.stream in streams and keep(packet):
                    shift = round(shift_seconds / packet.time_base)
                    packet.pts, packet.dts, packet.stream = (
                        packet.pts + shift,
                        packet.dts + shift,
                        streams[packet.stream],
                    )
                    writing.mux(packet)
            one.close()


def damaged(path, seconds, packets):
    zero_packets(video(path, seconds, options=LOSSLESS | {"g": "1"}), packets)


def interlaced(path):
    """Each frame's odd lines are later than its even ones."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, LOSSLESS | {"x264-params": "tff=1"}, width=96, height=64)
        for number in range(25):
            pixels = np.zeros((64, 96, 3), np.uint8)
            pixels[0::2, : 3 * number], pixels[1::2, : 3 * number + 20] = 255, 255
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())


READ = {
    "plain.mov": loud,
    "plain.mkv": loud,
    "plain.avi": video,
    "reordered.avi": partial(video, codec="mpeg4", options={"bf": "2", "qmax": "2"}),
    "large.mp4": partial(video, seconds=0.08, size=(960, 540)),
    "turned.mp4": partial(video, turn=(90, True)),
    "wide-pixels.mp4": partial(video, pixel_aspect=Fraction(4, 3)),
    "ten-bits.mp4": partial(video, pixel_format="yuv420p10le"),
    "bt709.mp4": marked(colorspace=1, color_primaries=1, color_trc=1),
    "full-range.mp4": marked(color_range=2),
    "hdr-pq.mp4": marked(pix_fmt="yuv420p10le", colorspace=9, color_primaries=9, color_trc=16),
    "hdr-hlg.mp4": marked(pix_fmt="yuv420p10le", colorspace=9, color_primaries=9, color_trc=18),
    "interlaced.mkv": interlaced,
    "still-first.mp4": tracks((1, SMALL), (25, SMALL)),
    "still-second.mp4": tracks((25, SMALL), (1, LARGE)),
    "richer-twin.mp4": tracks((25, SMALL), (25, LARGE)),
    "second-is-default.mkv": tracks((25, SMALL), (25, SMALL), default=1),
    "second-sound-is-default.mkv": lambda at: remuxed(
        at, [loud(at.with_stem("a")), loud(at.with_stem("b"), seed=50)], default=2
    ),
    "out-of-phase.mov": lambda at: write_sound(at, ("stereo", [tone(440), -tone(440)])),
    "surround.mov": lambda at: write_sound(at, ("5.1", [tone(100 * n, amplitude=0.1 * n) for n in range(2, 8)])),
    "mono-tracks.mov": lambda at: write_sound(at, *mono_tracks(tone(440), tone(880, amplitude=0.5))),
    "late-sound.mkv": partial(loud, sound_start=0.4),
    "late-pictures.mkv": lambda at: remuxed(
        at,
        [loud(at.with_stem("c"), options=LOSSLESS | {"g": "5"})],
        keep=lambda one: one.stream.type == "audio" or one.pts * one.time_base >= 0.39,
    ),
    "late-start.mkv": lambda at: remuxed(at, [loud(at.with_stem("d"))], shift_seconds=5),
    "edit-list.mp4": lambda at: remuxed(at, [video(at.with_stem("e"))], shift_seconds=-0.4),
    "long.mkv": partial(video, seconds=12, options=LOSSLESS | {"g": "20"}),
    "untagged-hd.mp4": partial(video, seconds=0.08, size=(1280, 720)),
    "cropped.mp4": lambda at: write_cropped(at, 0, 0, 8, 4),
    "transparent.mov": write_transparent,
    "jumping.ts": lambda at: write_jumping(at, (0, 90), options=LOSSLESS),
    "cut-off.mp4": write_cut_off,
    "damaged.mp4": partial(damaged, seconds=1, packets=slice(11, 14)),
}
REFUSED = {
    "narrow.mp4": partial(video, seconds=0.04, size=(400, 16)),
    "endless.mkv": partial(video, seconds=14 * 3600, rate=Fraction(1, 3600)),
    "ruined.mp4": partial(damaged, seconds=4, packets=slice(20, None)),
    "cut-off.mkv": lambda at: at.write_bytes(video(at).read_bytes()[:-500]),
    "text.mp4": lambda at: at.write_text("<html>Not found</html>"),
}
SAMPLINGS = Windows(3), Windows(1, frames=3, frame_rate=5), Spread(1, 2, short_side=48)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")

    @cache
    def written(name):
        (READ | REFUSED)[name](folder / name)
        return folder / name

    return written


def messages_of(path, cutting=None):
    return list(decode(DecodeRequest(path, SAMPLINGS, Listening(16_000, 15_600, (3,)), cutting)))


def look(frame):
    """The mean colour of its top, middle and bottom, and how much its neighbouring rows and columns differ."""
    values = frame.astype(float)
    colours = [band.mean(axis=(0, 1)) for band in np.array_split(values, 3)]
    roughness = [np.sqrt(np.square(np.diff(values, axis=axis)).mean()) for axis in (0, 1)]
    return {"shape": frame.shape, "levels": np.concatenate([*colours, roughness]).round(1).tolist()}


def heard(patch):
    """Its pitch in tens of hertz, and the loudness of each eighth, in hundredths."""
    pitch = np.abs(np.fft.rfft(patch[7000:8600])).argmax() if np.abs(patch[7000:8600]).max() > 0.1 else 0
    return [float(pitch), *(round(100 * float(part.std()), 1) for part in np.split(patch, 8))]


def described(message):
    match message:
        case Start():
            span = [round(1000 * time) for time in (message.start_seconds, message.end_seconds)]
            return [span, message.has_sound, list(message.frame_numbers.values()), message.patch_numbers]
        case Frames():
            return [[round(100 * shown_seconds(frame)) for frame in message.pixels], look(message.pixels[-1])]
        case Patches():
            return list(map(heard, message.samples))
        case End():
            return [Image.open(io.BytesIO(message.filmstrip)).size, message.damaged_frames]
        case Done():
            return round(1000 * message.pictures[1])
    return message.reason


@pytest.mark.parametrize("name", READ)
def test_decoder(pin, sample, name):
    cuttings = [None, *([0.45, ((0.1, 0.7), (0.5, 2))] if name == "plain.mov" else [])]
    output = [described(message) for cutting in cuttings for message in messages_of(sample(name), cutting)]
    advice = f"In data/video/kinds.py, add a kind that covers {name} or raise the number of one that it has"
    pin(video_kinds(sample(name)), output, advice, abs=2.5)


def test_kinds(pin, sample):
    found = {name: kinds for name in READ if (kinds := video_kinds(sample(name)))}
    pin(
        [sorted([*KINDS, *SOUND_KINDS]), len(READ)],
        found,
        "In data/video/kinds.py, raise the number of the kind whose test changed",
    )


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(pin, sample, name):
    refused = getattr(messages_of(sample(name))[-1], "lasting", False)
    pin(REFUSALS, refused, "Raise the version in REFUSALS of data/store/damage.py")
