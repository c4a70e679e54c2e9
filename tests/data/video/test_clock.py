import av
import numpy as np
import pytest

from reelcap.data.video.decode import decode
from reelcap.data.video.grid import Scenes, Windows
from reelcap.data.video.kinds import video_kinds
from reelcap.data.video.messages import DecodeRequest, Done, Frames, Listening, Samples, Start
from reelcap.data.video.scan import scan_video
from reelcap.data.video.sound import Sound
from reelcap.flows.cli.commands.features.frames import frames
from tests.support.odd_videos import retimed, write_cut_off, write_fragments, write_jumping, write_late
from tests.support.videos import shown_seconds, write_video

B_FRAMES = {"g": "10", "bf": "2"}


def read(path, steps, cutting=None):
    """Each clip's span, with the time that each step's frame shows."""
    messages = list(decode(DecodeRequest(path, (Windows(steps),), cutting=cutting)))
    assert messages[-1] == Done()
    pixels = {n: f for m in messages if isinstance(m, Frames) for n, f in zip(m.numbers, m.pixels, strict=True)}
    return {
        (round(one.start_seconds, 1), round(one.end_seconds, 1)): [
            shown_seconds(pixels[number]) for (number,) in one.frame_numbers[Windows(steps)]
        ]
        for one in messages
        if isinstance(one, Start)
    }


def pitches(path, *times):
    sound = Sound(scan_video(path), 16_000)
    heard = (sound.samples(round(16_000 * at), round(16_000 * at) + 1600) for at in times)
    return [10 * np.abs(np.fft.rfft(samples)).argmax() for samples in heard]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_pictures_that_begin_after_the_sound_have_the_players_times(tmp_path, name):
    path = write_late(tmp_path / name)
    assert read(path, 2) == read(path, 2, Scenes(5, 60, 3)) == {(2, 4): [2.48, 3.48]}
    assert read(path, 1, 1.0) == {(2, 3): [2.48], (3, 4): [3.48]}
    assert read(path, 1, ((1.0, 3.0),)) == {(2, 3): [pytest.approx(2.48, abs=0.041)]}
    assert "no picture until 2.0 s" in list(decode(DecodeRequest(path, cutting=((0.0, 1.0),))))[-1].reason
    assert pitches(path, 1.8, 2.1) == [440, 1760] and video_kinds(path) == ("starts late 1",)


@pytest.mark.parametrize(("from_zero", "seconds"), [(False, 2), (True, 4)])
def test_speech_is_heard_from_the_players_start(tmp_path, from_zero, seconds):
    messages = decode(
        DecodeRequest(write_late(tmp_path / "a.mp4"), (), Listening(100, whole=True, from_zero=from_zero))
    )
    assert sum(len(one.samples) for one in messages if isinstance(one, Samples)) == 100 * seconds


@pytest.mark.parametrize("clocks", [(0, 90), (600, 0), (5, 5), (0, 50_000, 30)])
@pytest.mark.parametrize(("name", "codec"), [("a.ts", "libx264"), ("a.mpg", "mpeg2video")])
def test_a_streams_clock_may_jump_either_way(tmp_path, name, codec, clocks):
    path = write_jumping(tmp_path / name, clocks, codec=codec, options=B_FRAMES)
    ((span, shown),) = read(path, 2 * len(clocks)).items()
    assert span == (0, 2 * len(clocks)) and shown == pytest.approx([0.48, 1.48] * len(clocks), abs=0.041)
    times = [2 * part + at for part in range(len(clocks)) for at in (0.8, 1.1)]
    assert pitches(path, *times) == [(440 + 200 * part) * octaves for part in range(len(clocks)) for octaves in (1, 4)]
    assert video_kinds(path) == ("has a clock that jumps 1",)


def test_sound_stays_with_its_part_after_one_that_is_silent(tmp_path):
    plain = write_video(tmp_path / "plain.mkv", 2, True, sound_codec="mp2", options={"bf": "0"})
    loud = retimed(plain, tmp_path / "loud.ts", lambda kind, at: 1).read_bytes()
    silent = retimed(plain, tmp_path / "silent.ts", lambda kind, at: 1 if kind == "video" else None).read_bytes()
    (path := tmp_path / "a.ts").write_bytes(loud + silent + loud)
    assert pitches(path, 0.5, 2.5, 3.5, 4.5, 5.5) == [440, 0, 0, 440, 1760]


@pytest.mark.parametrize(("name", "pause"), [("a.mp4", 90), ("a.mkv", 90), ("a.ts", 8)])
def test_a_pause_stays_a_pause(tmp_path, name, pause):
    whole = write_video(tmp_path / "whole.mp4", 2, options={"bf": "0"})
    path = retimed(whole, tmp_path / name, lambda kind, at: pause * (at >= 1))
    assert read(path, 1) == {(0, 2 + pause): [0.96]} and not video_kinds(path)


def test_a_still_screen_in_a_stream_whose_sound_goes_on_is_no_jump(tmp_path):
    whole = write_video(tmp_path / "whole.mkv", 16, True, rate=5, sound_codec="mp2", options={"g": "5", "bf": "0"})
    path = retimed(whole, tmp_path / "a.ts", lambda kind, at: None if kind == "video" and 0.95 < at < 14.95 else 1)
    assert read(path, 1) == {(0, 16): [0.8]} and not video_kinds(path)


def test_a_fragmented_recording_is_read_wherever_it_was_cut_off(tmp_path):
    _, _, third, fourth = write_fragments(whole := tmp_path / "whole.mp4")
    for size in [*range(third + 8, third + 900, 89), *range(third + 900, fourth, (fourth - third) // 12)]:
        (path := tmp_path / "a,b:c.mp4").write_bytes(whole.read_bytes()[:size])
        (((_, end), shown),) = read(path, 2).items()
        assert 2 <= end <= 3 and shown == pytest.approx([end / 4, 3 * end / 4], abs=0.1), size
        assert pitches(path, 1.8, 3.5) == [440, 0]


@pytest.mark.parametrize("tail", [bytes(5000), b"\0\0", None])
def test_a_recording_that_ends_in_zeros_or_an_index_is_known_to_be_cut_off(tmp_path, tail):
    third = write_fragments(path := tmp_path / "a.mp4")[2]
    assert not video_kinds(path)
    content = path.read_bytes()
    path.write_bytes(content[:third] + (tail or content[third : content.index(b"mdat", third) - 4]))
    assert video_kinds(path) == ("is cut off 1",) and [*read(path, 1)] == [(0, 2)]


def test_frames_says_that_a_recording_was_cut_off(tmp_path, capsys):
    frames(write_cut_off(tmp_path / "a.mp4"), tmp_path / "out", steps=1)
    assert "Recordings that were cut off, read as far as they go (1)" in " ".join(capsys.readouterr().out.split())


def test_the_default_sound_track_is_taken(tmp_path):
    first, second = (av.open(write_video(tmp_path / f"{seed}.mkv", sound=True, seed=seed)) for seed in (0, 30))
    with first, second, av.open(path := tmp_path / "a.mkv", "w") as writing:
        streams = {one: writing.add_stream_from_template(one) for one in (*first.streams, *second.streams.audio)}
        writing.streams[2].disposition = av.stream.Disposition.default
        for packet in (packet for packet in (*first.demux(), *second.demux(audio=0)) if packet.size):
            packet.stream = streams[packet.stream]
            writing.mux(packet)
    assert pitches(path, 0.2) == [740] and video_kinds(path) == ("has a later default track 1",)
