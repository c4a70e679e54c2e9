"""The videos that the benchmarks read: real ones where they are at hand, else generated ones."""

import sys
from itertools import count, cycle, islice
from pathlib import Path

import av
import numpy as np

from reelcap.data.video.scan import scan_video
from tests.support.videos import write_video

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
MSVD = DATA / "msvd" / "YouTubeClips"
WITH_SOUND = DATA / "with-sound"
KEY_FRAME_INTERVAL = 250
FRAME_RATE = 30
"""x264's default interval, which is longer than that of most cameras and sites."""


def typical_clips(folder, count, scratch):
    """The clips nearest the folder's median duration; generated ones if there is no such folder."""
    if not folder.is_dir():
        print(f"{folder} is not there, so the clips are generated.", file=sys.stderr)
        paths = [scratch / "clips" / f"{seed}.mp4" for seed in range(count)]
        shape = {"rate": 30, "size": (480, 360), "options": {"preset": "veryfast"}}
        return [path if path.exists() else write_video(path, 9, True, n, **shape) for n, path in enumerate(paths)]
    durations = {path: scan_video(path).duration_seconds for path in sorted(folder.iterdir())}
    median = np.median(list(durations.values()))
    return sorted(durations, key=lambda path: abs(durations[path] - median))[:count]


def distinct_copy(clip, path):
    """With another digest, so that it is extracted again: an MP4's `free` box or an AVI's `JUNK` chunk is added."""
    name = path.name.encode().ljust(256)[:256]
    head = b"JUNK" + (256).to_bytes(4, "little") if clip.suffix == ".avi" else (264).to_bytes(4, "big") + b"free"
    path.write_bytes(clip.read_bytes() + head + name)
    return path


def write_long(path, seconds, clips):
    """1280x720 H.264 of the clips' pictures. One stretch between two key frames is encoded, and then repeated."""

    def pictures():
        for clip in cycle(clips):
            with av.open(str(clip)) as source:
                yield from source.decode(video=0)

    options = {"preset": "veryfast", "g": str(KEY_FRAME_INTERVAL), "sc_threshold": "0"}
    frames = round(seconds * FRAME_RATE)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", FRAME_RATE, options, width=1280, height=720)
        packets = []
        for number, picture in enumerate(islice(pictures(), min(frames, KEY_FRAME_INTERVAL))):
            frame = av.VideoFrame.from_ndarray(picture.to_ndarray(width=1280, height=720, format="yuv420p"), "yuv420p")
            frame.pts = number
            packets += stream.encode(frame)
        packets += stream.encode()
        for start in islice(count(0, len(packets)), round(frames / len(packets))):
            for packet in packets:
                copy = av.Packet(bytes(packet))
                copy.stream = stream
                copy.time_base = packet.time_base
                copy.is_keyframe = packet.is_keyframe
                copy.pts = packet.pts + start
                copy.dts = packet.dts + start
                copy.duration = 1
                container.mux(copy)
    return path
