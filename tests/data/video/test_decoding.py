import json
import sys
import wave
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from reelcap.data.errors import InputError
from reelcap.data.video import faults, pictures
from reelcap.data.video.decode import decode
from reelcap.data.video.grid import Spread, Windows
from reelcap.data.video.messages import PIECE_BYTES, DecodeRequest, Done, Failed, Frames, Listening, Patches, Start
from reelcap.data.video.pictures import DECORD_READS, Pictures
from reelcap.data.video.scan import scan_video
from reelcap.data.video.sound import Sound
from reelcap.flows.cli.commands.features.frames import frames
from tests.support.videos import clock_frame, shown_seconds, write_tracks, write_video, zero_packets

B_FRAMES = {"g": "10", "bf": "2"}
FORMS = {
    "h264.mp4": {"options": B_FRAMES},
    "h264.avi": {"options": B_FRAMES},
    "xvid.avi": {"codec": "mpeg4", "options": B_FRAMES},
    "h264.mkv": {"options": B_FRAMES},
    "h264.ts": {"options": B_FRAMES},
    "h264.flv": {"options": B_FRAMES},
    "bare.h264": {"options": B_FRAMES},
    "mpeg2.mpg": {"codec": "mpeg2video", "options": B_FRAMES},
    "vp8.webm": {"codec": "libvpx"},
    "recorded.webm": {"codec": "libvpx", "container_options": {"live": "1"}},
    "fragments.mp4": {"container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "ten_bits.mov": {"pixel_format": "yuv420p10le"},
    "camera.avi": {"codec": "mjpeg", "pixel_format": "yuvj420p"},
}


def every_frame(path):
    reader = Pictures(scan_video(path))
    return [reader.frame(number) for number in range(len(reader.scan.frame_seconds))]


def windows_of(path, sampling):
    messages = list(decode(DecodeRequest(path, (sampling,))))
    assert messages[-1] == Done()
    pixels = {n: f for m in messages if isinstance(m, Frames) for n, f in zip(m.numbers, m.pixels, strict=True)}
    return [[shown_seconds(pixels[n]) for n in window] for window in messages[0].frame_numbers[sampling]]


def refusal(path):
    last = list(decode(DecodeRequest(path, (Windows(16),))))[-1]
    assert isinstance(last, Failed)
    return last.reason


def pitch(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * 16_000 / len(samples)


def remux(source, target, keep=lambda index: True, shift_seconds=0):
    with av.open(source) as reading, av.open(target, "w") as writing:
        stream = writing.add_stream_from_template(reading.streams.video[0])
        for index, packet in enumerate(packet for packet in reading.demux(video=0) if packet.size):
            shift = round(shift_seconds / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
            if keep(index):
                writing.mux(packet)
    return target


@pytest.mark.parametrize("name", FORMS)
def test_each_step_gets_the_frame_shown_at_its_centre(tmp_path, name):
    path = write_video(tmp_path / name, seconds=2, **FORMS[name])
    assert windows_of(path, Windows(4)) == [[0.24], [0.72], [1.24], [1.72]]


def test_decord_gives_pyavs_pixels_for_everything_on_its_list(tmp_path):
    paths = [write_video(tmp_path / n, 2, size=(98, 62), **FORMS[n]) for n in ("h264.mp4", "h264.avi", "xvid.avi")]
    scans = [scan_video(path) for path in paths]
    assert {(scan.container, scan.codec) for scan in scans} == DECORD_READS
    assert {Pictures(scan).decoder for scan in scans} == {"decord"}
    for path, scan in zip(paths, scans, strict=True):
        by_decord = [frame for _, frame in pictures._decord_frames(scan, iter(()), lambda: None)]
        with av.open(path) as container:
            by_pyav = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
        assert len(by_decord) == 50
        assert np.abs(np.array(by_decord, int) - by_pyav).mean(axis=(1, 2, 3)).max() < 1


@pytest.mark.parametrize("fault", ["OSError('libm.so: wrong ELF class')", "ImportError", "RuntimeError('no library')"])
def test_pyav_reads_everything_where_decord_does_not_load(tmp_path, monkeypatch, fault):
    (tmp_path / "decord.py").write_text(f"raise {fault}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "decord", raising=False)
    assert windows_of(write_video(tmp_path / "a.mp4", seconds=2), Windows(4)) == [[0.24], [0.72], [1.24], [1.72]]


def test_decord_gets_no_video_whose_frames_could_fill_the_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "DECORD_MAX_BYTES", 96 * 64 * 3 * 25)
    paths = [write_video(tmp_path / f"{seconds}.mp4", seconds) for seconds in (1, 1.04)]
    assert [Pictures(scan_video(path)).decoder for path in paths] == ["decord", "PyAV"]


def test_a_motion_window_covers_the_same_time_at_any_frame_rate(tmp_path):
    for rate in (25, 50):
        path = write_video(tmp_path / f"{rate}.mp4", seconds=2, rate=rate)
        assert windows_of(path, Windows(1, frames=3, frame_rate=5)) == [[0.8, 1.0, 1.2]]


def test_windows_repeat_the_first_and_last_frames(tmp_path):
    path = write_video(tmp_path / "a.mp4", seconds=0.4)
    assert windows_of(path, Windows(1, frames=5, frame_rate=2)) == [[0, 0, 0.2, 0.36, 0.36]]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_frames_come_upright(tmp_path, degrees, mirrored):
    frame = every_frame(write_video(tmp_path / "a.mp4", seconds=0.2, turn=(degrees, mirrored)))[3]
    assert np.abs(frame.astype(int) - clock_frame(0.12)).mean() < 8


@pytest.mark.parametrize(
    ("form", "shape"),
    [
        ({"pixel_aspect": Fraction(2)}, (64, 192)),
        ({"pixel_aspect": Fraction(2), "turn": (90, False)}, (128, 96)),
        ({"size": (1280, 720)}, (360, 640)),
        ({"size": (720, 1280)}, (640, 360)),
    ],
)
def test_pixels_come_square_and_the_short_side_is_at_most_360(tmp_path, form, shape):
    assert every_frame(write_video(tmp_path / "a.mp4", seconds=0.04, **form))[0].shape == (*shape, 3)


def test_frames_cut_by_an_edit_list_are_not_part_of_the_video(tmp_path):
    trimmed = remux(write_video(tmp_path / "a.mp4", seconds=2), tmp_path / "b.mp4", shift_seconds=-0.4)
    assert windows_of(trimmed, Windows(2)) == [[0.8], [1.6]]


def test_a_recording_starts_at_its_first_key_frame(tmp_path):
    whole = write_video(tmp_path / "a.ts", seconds=2, options={"g": "10", "bf": "0"})
    assert windows_of(remux(whole, tmp_path / "b.ts", keep=lambda index: index >= 5), Windows(2)) == [[0.8], [1.6]]


def test_joined_recordings_play_one_after_the_other(tmp_path):
    joined = tmp_path / "joined.ts"
    joined.write_bytes(write_video(tmp_path / "a.ts", seconds=2).read_bytes() * 2)
    assert windows_of(joined, Windows(4)) == [[0.48], [1.48], [0.48], [1.48]]


@pytest.mark.parametrize("name", ["h264.mp4", "h264.avi", "xvid.avi", "ten_bits.mov"])
def test_a_damaged_frame_does_not_shift_those_after_it(tmp_path, name):
    path = write_video(tmp_path / name, seconds=2, **FORMS[name] | {"options": B_FRAMES})
    zero_packets(path, slice(13, 14))
    assert [shown_seconds(frame) for frame in every_frame(path)[25:]] == [n * 4 / 100 for n in range(25, 50)]


def test_frames_bridged_over_damage_are_counted(tmp_path):
    path = write_video(tmp_path / "a.mp4", seconds=2, options=B_FRAMES)
    zero_packets(path, slice(13, 16))
    assert list(decode(DecodeRequest(path, (Windows(50),))))[-2].damaged_frames == 3


def test_a_still_first_track_is_passed_over_for_the_film(tmp_path):
    path = write_tracks(tmp_path / "a.mp4", (1, (96, 64)), (50, (96, 64)))
    assert windows_of(path, Windows(2)) == [[10.48], [11.48]]


def test_a_long_damaged_stretch_is_refused(tmp_path):
    path = write_video(tmp_path / "a.mp4", seconds=4, options=B_FRAMES)
    zero_packets(path, slice(40, None))
    assert refusal(path).startswith("damaged: no frame can be decoded near 2.")


@pytest.mark.parametrize(
    ("name", "form", "cause"),
    [
        ("a.mp4", {}, "cut off: the index is missing"),
        ("a.mp4", {"container_options": {"movflags": "faststart"}}, "cut off: it holds"),
        ("a.avi", {}, "cut off: it holds"),
        ("a.mkv", {}, "cut off: it holds"),
    ],
)
def test_a_file_cut_off_part_way_is_refused(tmp_path, name, form, cause):
    path = write_video(tmp_path / name, seconds=3, sound=True, **form)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert refusal(path).startswith(cause)


def test_bytes_after_the_end_of_an_mp4_are_not_taken_for_a_cut(tmp_path):
    path = write_video(tmp_path / "a.mp4")
    path.write_bytes(path.read_bytes() + b"a phone's own trailer")
    assert windows_of(path, Windows(1)) == [[0.48]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty file"),
        (b"<html>Not found</html>", "not a video"),
        (b"ffconcat version 1.0\nfile b.mp4\n", "not a video"),
    ],
)
def test_what_is_not_a_video_is_named(tmp_path, content, cause):
    write_video(tmp_path / "b.mp4")
    (tmp_path / "a.mp4").write_bytes(content)
    assert refusal(tmp_path / "a.mp4").startswith(cause)


def test_videos_past_the_limits_are_refused(tmp_path, monkeypatch):
    slides = write_video(tmp_path / "a.mkv", seconds=14 * 3600, rate=Fraction(1, 3600))
    assert "limit of 12 hours" in refusal(slides)
    assert "limit of 20 to 1" in refusal(write_video(tmp_path / "b.mp4", seconds=0.04, size=(400, 16)))
    monkeypatch.setattr(faults, "MAX_PIXELS", 6000)
    assert "96x64 is above the limit" in refusal(write_video(tmp_path / "c.mp4"))


def test_each_stream_gets_its_own_size_whichever_others_ask(tmp_path):
    path = write_video(tmp_path / "a.mp4", seconds=1, size=(1280, 720), options={"preset": "ultrafast"})

    def frames(*samplings):
        pieces = [message for message in decode(DecodeRequest(path, samplings)) if isinstance(message, Frames)]
        return {(one.short_side, n): f for one in pieces for n, f in zip(one.numbers, one.pixels, strict=True)}

    usual, large = Windows(5), Spread(1, 5, short_side=512)
    together = frames(usual, large)
    assert {side: frame.shape for (side, _), frame in together.items()} == {360: (360, 640, 3), 512: (512, 910, 3)}
    assert sorted(number for side, number in together if side == 512) == [2, 7, 12, 17, 22]
    np.testing.assert_equal(together, frames(usual) | frames(large))


def test_pieces_are_bounded(tmp_path):
    path = write_video(tmp_path / "a.mp4", seconds=1, size=(640, 360), options={"preset": "ultrafast"})
    pieces = [message for message in decode(DecodeRequest(path, (Windows(25),))) if isinstance(message, Frames)]
    assert [number for piece in pieces for number in piece.numbers] == list(range(25))
    assert max(piece.pixels.nbytes for piece in pieces) < PIECE_BYTES + 640 * 360 * 3


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "flac"), ("a.ts", "mp2"), ("a.mov", "pcm_s16le")]
)
def test_sound_is_the_mean_of_its_channels_on_the_pictures_clock(tmp_path, name, codec):
    path = write_video(tmp_path / name, seconds=3, sound=True, sound_start=0.5, sound_codec=codec)
    samples = Sound(scan_video(path), 16_000).samples(0, 48_000)
    assert np.flatnonzero(np.abs(samples) > 0.25)[0] / 16_000 == pytest.approx(0.5, abs=0.015)
    assert samples[9_600:22_400].std() == pytest.approx(0.5 / 2**0.5, rel=0.05)
    assert (pitch(samples[22_000:23_600]), pitch(samples[24_400:26_000])) == (440, 1760)


def test_a_gap_in_the_sound_is_silence_and_shifts_nothing(tmp_path):
    whole = write_video(tmp_path / "a.mkv", seconds=4, sound=True)
    with av.open(whole) as reading, av.open(tmp_path / "b.mkv", "w") as writing:
        streams = [writing.add_stream_from_template(stream) for stream in reading.streams]
        for packet in reading.demux():
            if packet.size and not (packet.stream.type == "audio" and 0.5 < packet.pts * packet.time_base < 1.5):
                packet.stream = streams[packet.stream.index]
                writing.mux(packet)
    samples = Sound(scan_video(tmp_path / "b.mkv"), 16_000).samples(0, 64_000)
    assert not samples[9_600:22_400].any()
    assert (pitch(samples[29_600:31_200]), pitch(samples[32_800:34_400])) == (440, 1760)


def test_patches_are_centred_on_the_steps_and_silent_beyond_the_ends(tmp_path):
    path = write_video(tmp_path / "a.mov", seconds=2, sound=True, sound_codec="pcm_s16le")
    start, patches, *_ = decode(DecodeRequest(path, listening=Listening(16_000, 15_600, (4, 12))))
    assert isinstance(start, Start) and isinstance(patches, Patches)
    first, second, _, last = patches.samples[start.patch_numbers[4]]
    assert not first[:3800].any() and first[3800:3820].any()  # centred on sample 4,000, and 15,600 long
    assert not last[-3800:].any() and last[-3820:-3800].any()
    assert pitch(second) == pytest.approx(440, abs=1) and pitch(last) == pytest.approx(1760, abs=1)


def test_frames_never_leaves_another_videos_sound_beside_its_own(tmp_path):
    out, quiet = tmp_path / "out", write_video(tmp_path / "quiet.mp4", seed=1)
    frames(write_video(tmp_path / "loud.mp4", sound=True), out, steps=2)
    assert sorted(path.name for path in out.glob("[!.]*")) == ["000.png", "001.png", "sound.wav"]
    frames(quiet, out, steps=2)
    assert sorted(path.name for path in out.glob("[!.]*")) == ["000.png", "001.png"]
    (out / "sound.wav").write_text("mine")
    with pytest.raises(InputError, match=r"sound\.wav: Reelcap has no record"):
        frames(quiet, out, steps=2)


def test_frames_gets_every_awkward_video_right_or_refuses_it_by_name_and_cause(shared, tmp_path):
    folder = shared / "awkward-videos"
    for name, expected in json.loads((folder / "expected.json").read_bytes()).items():
        out = tmp_path / name
        if "refuse" in expected:
            with pytest.raises(InputError, match=f"{name}: {expected['refuse']}"):
                frames(folder / name, out, steps=20)
            assert not out.exists()
            continue
        frames(folder / name, out, steps=20)
        for step in range(20):
            frame = np.asarray(Image.open(out / f"{step:03d}.png"))
            assert frame.shape == (96, 192, 3) and frame[2, 96].argmax() == 0 and frame[-2, 96].argmax() == 2, name
            age = (step + 0.5) / 20 * expected["seconds"] - shown_seconds(frame)
            assert -1e-6 < age < expected["longest_frame_gap"], name
        assert (out / "sound.wav").exists() == expected["sound"]
        if expected["sound"]:
            with wave.open(str(out / "sound.wav")) as sound:
                assert sound.getparams()[:4] == (1, 2, 16_000, 128_000)
                samples = np.frombuffer(sound.readframes(128_000), np.int16) / 32768
            assert samples.std() == pytest.approx(0.5 / 2**0.5, rel=0.03), name
            assert (pitch(samples[62_000:63_600]), pitch(samples[64_400:66_000])) == (440, 1760), name


@pytest.mark.parametrize("chosen", [slice(23, 26), pytest.param(slice(None), marks=pytest.mark.slow)])
def test_frames_agrees_with_a_front_to_back_read_of_msvd_clips(shared, tmp_path, chosen):
    for path in sorted((shared / "msvd" / "YouTubeClips").iterdir())[chosen]:
        frames(path, tmp_path / path.name, steps=16)
        with av.open(path) as container:
            decoded = list(container.decode(video=0))
        for step in range(16):
            expected = decoded[(2 * step + 1) * len(decoded) // 32].to_ndarray(format="rgb24")
            written = np.asarray(Image.open(tmp_path / path.name / f"{step:03d}.png"))
            assert np.abs(written.astype(int) - expected).mean() < 1, (path.name, step)
