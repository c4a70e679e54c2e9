"""Skipping to a key frame gives the pixels of a reading from front to back, or else is given up."""

from dataclasses import replace
from itertools import chain

import av
import numpy as np
import pytest

from reelcap.data.video import pictures
from reelcap.data.video.pictures import Pictures
from reelcap.data.video.pyav_frames import SEEKS, pyav_frames
from reelcap.data.video.scan import scan_video
from tests.support.videos import zero_packets

FRAMES, WANTED = 260, [3, 99, 100, 149, 201, 259]
X264 = {"g": "50", "sc_threshold": "0", "preset": "veryfast"}
X265 = {"x265-params": "keyint=50:scenecut=0:log-level=none:pools=none", "preset": "ultrafast"}
FORMS = {
    "h264.mp4": ("libx264", X264),
    "h264.mkv": ("libx264", X264),
    "h264.ts": ("libx264", X264),
    "open-groups.mp4": ("libx264", X264 | {"x264-params": "open-gop=1"}),
    "no-b-frames.avi": ("libx264", X264 | {"bf": "0"}),
    "hevc.mp4": ("libx265", X265),
    "hevc.ts": ("libx265", X265),
    "vp9.webm": ("libvpx-vp9", {"g": "50", "deadline": "realtime", "cpu-used": "8"}),
    "av1.mkv": ("libsvtav1", {"g": "50", "preset": "12", "svtav1-params": "lp=1"}),
}


@pytest.fixture(autouse=True)
def without_decord(monkeypatch):
    monkeypatch.setattr(pictures, "DECORD_READS", set())


def write(path, codec, options):
    """A texture that drifts, so that every frame depends on those before it."""
    texture = np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, options, width=96, height=64)
        for number in range(FRAMES):
            frame = av.VideoFrame.from_ndarray(np.roll(texture, (number // 5, number), (0, 1)), format="rgb24")
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def sought(scan, monkeypatch):
    """The wanted frames, and how many the decoder gave in all."""
    given = []
    counted = lambda *arguments: (given.append(one[0]) or one for one in pyav_frames(*arguments))  # noqa: E731
    monkeypatch.setattr(pictures, "pyav_frames", counted)
    reader = Pictures(scan)
    return np.array([reader.frame(number) for number in WANTED]), len(given)


def front_to_back(scan):
    reader = Pictures(scan)
    return np.array([reader.frame(number) for number in range(FRAMES)])[WANTED]


def test_every_decoder_that_seeks_is_tested():
    decoders = {"libx264": "h264", "libx265": "hevc", "libvpx-vp9": "vp9", "libsvtav1": "libdav1d"}
    assert {decoders[encoder] for encoder, _ in FORMS.values()} == SEEKS


@pytest.mark.parametrize("name", FORMS)
def test_seeking_gives_the_same_pixels_from_fewer_frames(tmp_path, name, monkeypatch):
    scan = scan_video(write(tmp_path / name, *FORMS[name]))
    found, decoded = sought(scan, monkeypatch)
    assert decoded < 130 and np.array_equal(found, front_to_back(scan))


@pytest.mark.parametrize("fault", ["every frame is called a key frame", "gradual refresh", "a damaged key frame"])
def test_a_key_frame_that_is_none_is_found_out(tmp_path, fault, monkeypatch):
    options = X264 | {"bf": "0"} | ({"x264-params": "intra-refresh=1"} if fault == "gradual refresh" else {})
    path = write(tmp_path / "a.mp4", "libx264", options)
    if fault == "a damaged key frame":
        zero_packets(path, slice(50, 51))
    elif fault.startswith("every"):
        path.write_bytes(path.read_bytes().replace(b"stss", b"free"))
    scan = scan_video(path)
    scan = replace(scan, key_frames=np.arange(FRAMES)) if fault.startswith("every") else scan
    assert len(scan.key_frames) > 4 and np.array_equal(sought(scan, monkeypatch)[0], front_to_back(scan))


def test_parameters_that_change_in_a_skipped_stretch_are_followed(tmp_path, monkeypatch):
    """The second half has other parameters, which only its first packet states."""
    halves = [write(tmp_path / f"{coder}.mkv", "libx264", X264 | {"coder": coder, "bf": "0"}) for coder in "01"]
    with av.open(halves[0]) as first, av.open(halves[1]) as second, av.open(tmp_path / "a.mkv", "w") as joined:
        stream, header = joined.add_stream_from_template(first.streams[0]), second.streams[0].codec_context.extradata
        sequence, picture = header[8 : 8 + header[7]], header[11 + header[7] :][: header[10 + header[7]]]
        parameters = b"".join(len(unit).to_bytes(4) + unit for unit in (sequence, picture))
        for number, packet in enumerate(chain(list(first.demux())[:150], list(second.demux())[150:FRAMES])):
            copy = av.Packet(parameters * (number == 150) + bytes(packet))
            copy.pts, copy.dts, copy.time_base = packet.pts, packet.dts, packet.time_base
            copy.stream, copy.is_keyframe = stream, packet.is_keyframe
            joined.mux(copy)
    scan = scan_video(tmp_path / "a.mkv")
    found, decoded = sought(scan, monkeypatch)
    assert decoded < 130 and np.array_equal(found[4:], front_to_back(scan_video(halves[1]))[4:])
