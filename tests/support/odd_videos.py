"""Videos that a player does more with than decode: of other colours, interlaced, cropped, transparent or re-timed."""

import re
import struct
from fractions import Fraction

import av
import numpy as np

from tests.support.videos import write_video

LOSSLESS = {"qp": "0", "preset": "ultrafast"}


def write_frames(path, frames, codec="libx264", options=LOSSLESS, **marks):
    """`marks` are attributes of the encoder."""
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25, options, width=frames[0].width, height=frames[0].height)
        for name, value in ({"pix_fmt": frames[0].format.name, "thread_count": 1} | marks).items():
            setattr(stream.codec_context, name, value)
        for number, frame in enumerate(frames):
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_colour(path, yuv, size=(64, 48), **marks):
    """One frame of one colour in 10 bits and limited range. Y is from 0 to 1, and the others from -0.5 to 0.5."""
    levels = np.round(np.array(yuv) * (876, 896, 896) + (64, 512, 512)).astype(np.uint16)
    frame = av.VideoFrame(*size, "yuv444p10le")
    for plane, level in zip(frame.planes, levels, strict=True):
        plane.update(np.full(plane.buffer_size // 2, level))
    return write_frames(path, [frame], **marks)


def write_interlaced(path, codec="libx264", top_first=True):
    """A white bar whose end is at 32 pixels in the earlier field, and at 64 in the later."""
    pixels = np.zeros((64, 96, 3), np.uint8)
    pixels[int(not top_first) :: 2, :32], pixels[int(top_first) :: 2, :64] = 255, 255
    graph, frame = av.filter.Graph(), av.VideoFrame.from_ndarray(pixels, format="rgb24").reformat(format="yuv420p")
    source = graph.add_buffer(width=96, height=64, format="yuv420p", time_base=1)
    graph.link_nodes(source, graph.add("setfield", "tff" if top_first else "bff"), graph.add("buffersink")).configure()
    frames = [graph.vpush(frame) or graph.vpull() for _ in range(5)]
    for one in frames:
        one.time_base = Fraction(1, 25)
    return write_frames(path, frames, codec, {"flags": "+ildct+ilme", "qmax": "2"})


def write_transparent(path, codec="qtrle", pixel_format="argb", opacities=(0, 128, 255)):
    """Orange, in upright bands of these opacities."""
    pixels = np.zeros((48, 96, 4), np.uint8)
    pixels[..., :3], pixels[..., 3] = (240, 120, 0), np.repeat(opacities, 96 // len(opacities))
    frames = [av.VideoFrame.from_ndarray(pixels, format="rgba").reformat(format=pixel_format) for _ in range(3)]
    return write_frames(path, frames, codec, {"auto-alt-ref": "0"} if "vpx" in codec else {})


def write_cropped(path, left, right, top, bottom, **form):
    """A clock of 96 by 64 in an MP4, with a clean aperture."""
    content = bytearray(write_video(path, options=LOSSLESS, **form).read_bytes())
    box = struct.pack(
        ">I4s8i", 40, b"clap", 96 - left - right, 1, 64 - top - bottom, 1, left - right, 2, top - bottom, 2
    )
    at = content.rindex(b"moov")
    for kind in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = content.index(kind, at)
        content[at - 4 : at] = (int.from_bytes(content[at - 4 : at]) + len(box)).to_bytes(4)
    at = content.index(b"avcC", at) - 4
    path.write_bytes(content[:at] + box + content[at:])
    return path


def retimed(source, target, shift):
    """`shift(kind, seconds)` says how much later a packet of video or audio comes, or with None that it is dropped."""
    with av.open(source) as reading, av.open(target, "w") as writing:
        streams = [writing.add_stream_from_template(stream) for stream in reading.streams]
        for packet in reading.demux():
            if packet.size and (later := shift(packet.stream.type, float(packet.pts * packet.time_base))) is not None:
                ticks = round(later / packet.time_base)
                packet.pts, packet.dts = packet.pts + ticks, packet.dts + ticks
                packet.stream = streams[packet.stream.index]
                writing.mux(packet)
    return target


def write_late(path, seconds=4, delay=2):
    """As `ffmpeg -i whole.mp4 -ss T -c copy` leaves it: the sound begins before the first key frame."""
    whole = write_video(path.with_name(f".{path.name}"), seconds, sound=True, options=LOSSLESS | {"g": "25"})
    return retimed(whole, path, lambda kind, at: None if kind == "video" and at < delay - 0.01 else 0)


def write_jumping(path, clocks, **form):
    """Recordings of two seconds in one file, each with its own pitch, whose clocks begin at these times."""
    parts = []
    for seed, clock in enumerate(clocks):
        plain = write_video(path.with_name(f".a{path.name}"), 2, True, 20 * seed, sound_codec="mp2", **form)
        parts.append(retimed(plain, path.with_name(f".b{path.name}"), lambda kind, at, by=clock: by).read_bytes())
    path.write_bytes(b"".join(parts))
    return path


def write_fragments(path):
    """Four seconds, a fragment each. Gives where those begin."""
    fragmented = {"movflags": "frag_keyframe+empty_moov"}
    write_video(path, 4, sound=True, options=LOSSLESS | {"g": "25"}, container_options=fragmented)
    return [found.start() - 4 for found in re.finditer(b"moof", path.read_bytes())]


def write_cut_off(path):
    third = write_fragments(path)[2]
    path.write_bytes(path.read_bytes()[: third + 100])
    return path
