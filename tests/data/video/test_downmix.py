"""Each channel has a pitch of its own, so its level in the mix can be read from the spectrum."""

import av
import numpy as np
import pytest
import soxr

from reelcap.data.video.downmix import channel_names, channel_weights
from reelcap.data.video.kinds import video_kinds
from reelcap.data.video.scan import scan_video
from reelcap.data.video.sound import Sound
from tests.support.sounds import mono_tracks, tone, write_sound

PITCHES = [300 + 100 * channel for channel in range(16)]
TONES = [tone(hertz) for hertz in PITCHES]
MIXED = ("is mixed down 1",)
FRONT, REAR = 0.707, 0.5  # a channel on one side keeps half of its power, and one behind a quarter


def levels(path, channels, start_seconds=0.25, for_speech=False):
    """The gain of each of the first pitches, over half a second."""
    start = round(start_seconds * 16_000)
    samples = Sound(scan_video(path), 16_000, for_speech=for_speech).samples(start, start + 8000)
    return (np.abs(np.fft.rfft(samples))[np.array(PITCHES[:channels]) // 2] / 4000 / 0.2).tolist()


@pytest.mark.parametrize(
    ("name", "codec", "layout", "expected"),
    [
        ("a.mkv", "ac3", "5.1(side)", [FRONT, FRONT, FRONT, 0, REAR, REAR]),
        ("a.mp4", "aac", "5.1", [FRONT, FRONT, FRONT, 0, REAR, REAR]),
        ("a.mkv", "flac", "7.1", [FRONT, FRONT, FRONT, 0, REAR, REAR, REAR, REAR]),
        ("a.mov", "pcm_s16le", "3.0", [FRONT, FRONT, FRONT]),
        ("a.mov", "pcm_s16le", "quad", [FRONT, FRONT, REAR, REAR]),
        ("unnamed.mkv", "pcm_s16le", "5.1", [FRONT, FRONT, FRONT, 0.5, REAR, REAR]),
        ("unnamed.mkv", "pcm_s16le", "4.0", [FRONT] * 4),
        ("unnamed.mkv", "pcm_s16le", "hexadecagonal", [FRONT] * 16),
    ],
)
def test_each_channel_is_as_loud_as_a_listener_hears_it(tmp_path, name, codec, layout, expected):
    path = write_sound(tmp_path / name, (layout, TONES[: len(expected)]), codec=codec)
    assert levels(path, len(expected)) == pytest.approx(expected, abs=0.04)
    assert video_kinds(path) == MIXED


def test_of_ambisonics_the_channel_with_all_directions_is_heard():
    weights = channel_weights(channel_names(av.AudioLayout("ambisonic 1")), for_speech=False)
    assert weights.tolist() == [[1, 0], [0, 0], [0, 0], [0, 0]]


@pytest.mark.parametrize(
    ("name", "tracks", "centre"),
    [
        ("a.mov", [("5.1", TONES[:6])], 2),
        ("unnamed.mkv", [("7.1", TONES[:8])], 2),
        ("a.mxf", mono_tracks(*TONES[:6]), 2),
        ("a.mov", [(name, [wave]) for name, wave in zip(["FL", "FC", "FR"], TONES, strict=False)], 1),
    ],
)
def test_for_speech_the_centre_is_far_above_the_rest_which_is_still_heard(tmp_path, name, tracks, centre):
    heard = levels(write_sound(tmp_path / name, *tracks), 3, for_speech=True)
    assert heard.pop(centre) == pytest.approx(1, abs=0.01)
    assert all(0.05 < level < 0.12 for level in heard)


@pytest.mark.parametrize(
    ("name", "count"), [("a.mxf", 2), ("a.mxf", 8), ("a.mov", 4), ("a.mp4", 2), ("a.mkv", 2), ("aac.mov", 2)]
)
def test_mono_tracks_are_heard_together(tmp_path, name, count):
    path = write_sound(tmp_path / name, *mono_tracks(*TONES[:count]), codec="aac" if "aac" in name else "pcm_s16le")
    assert levels(path, count, for_speech=True) == pytest.approx([FRONT] * count, abs=0.04)
    assert video_kinds(path) == MIXED


@pytest.mark.parametrize(
    ("name", "marks", "expected"),
    [
        ("a.mov", {"languages": ["eng", "deu"]}, [1, 0]),
        ("a.mov", {"default": 1}, [0, 1]),
        ("a.mp4", {"codec": "aac"}, [1, 0]),
        ("a.mkv", {"codec": "aac"}, [1, 0]),
    ],
)
def test_alternative_tracks_are_not_mixed(tmp_path, name, marks, expected):
    path = write_sound(tmp_path / name, *mono_tracks(*TONES[:2]), **marks)
    assert levels(path, 2) == pytest.approx(expected, abs=0.04)
    assert MIXED[0] not in video_kinds(path)


def test_a_voice_out_of_phase_is_kept_beside_music_in_phase_and_a_loud_bass(tmp_path):
    music = 0.5 * TONES[1] + tone(60, amplitude=0.6)
    path = write_sound(tmp_path / "a.mov", ("stereo", [music + TONES[0], music - TONES[0]]))
    assert levels(path, 2) == pytest.approx([1, 0.5], abs=0.01)


def test_mono_tracks_out_of_phase_do_not_cancel(tmp_path):
    path = write_sound(tmp_path / "a.mxf", *mono_tracks(TONES[0], -TONES[0]))
    assert levels(path, 1) == pytest.approx([1], abs=0.01)


def test_one_late_part_out_of_phase_is_found_and_the_others_stay_whole(tmp_path):
    left = np.concatenate([tone(300, 4), TONES[1], TONES[0]])
    right = np.concatenate([tone(300, 4), -TONES[1], TONES[0]])
    path = write_sound(tmp_path / "a.mp4", ("stereo", [left, right]), codec="aac")
    assert levels(path, 2) + levels(path, 2, 4.25) == pytest.approx([1, 0, 0, 1], abs=0.04)
    assert video_kinds(path) == MIXED


def test_a_broadcast_that_goes_from_stereo_to_surround_is_mixed_down(tmp_path):
    parts = [("stereo", TONES[:2]), ("5.1(side)", TONES[:6])]
    content = [write_sound(tmp_path / "part.ts", part, codec="ac3").read_bytes() for part in parts]
    (tmp_path / "a.ts").write_bytes(b"".join(content))
    assert levels(tmp_path / "a.ts", 3, for_speech=True) == pytest.approx([FRONT, FRONT, 0], abs=0.04)
    assert levels(tmp_path / "a.ts", 3, 1.3, for_speech=True) == pytest.approx([0.1, 0.1, 1], abs=0.04)


def test_the_mix_is_the_same_however_it_is_divided(tmp_path):
    scan = scan_video(write_sound(tmp_path / "a.mov", ("stereo", [TONES[0], -TONES[0]])))
    sound = Sound(scan, 16_000)
    pieces = [sound.samples(start, stop) for start, stop in [(0, 10), (10, 10), (10, 9000)]]
    np.testing.assert_allclose(np.concatenate(pieces), Sound(scan, 16_000).samples(0, 9000), atol=1e-6)


NOISE = np.random.default_rng(0).normal(0, 0.1, (2, 48_000))
ORDINARY = {
    "unrelated channels": NOISE,
    "one silent channel": [NOISE[0], 0 * NOISE[0]],
    "wind out of phase": [0.1 * NOISE[0] + tone(40), 0.1 * NOISE[0] - tone(40)],
    "hiss out of phase": [0.003 * NOISE[0], -0.003 * NOISE[0]],
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_stereo_is_exactly_the_mean_of_its_channels(tmp_path, name):
    path = write_sound(tmp_path / "a.mov", ("stereo", ORDINARY[name]), codec="pcm_f32le")
    with av.open(path) as container:
        stored = np.concatenate([frame.to_ndarray().reshape(-1, 2) for frame in container.decode(audio=0)])
    expected = soxr.resample(stored.mean(axis=1), 48_000, 16_000)
    np.testing.assert_array_equal(Sound(scan_video(path), 16_000).samples(0, 16_000), expected)
    assert video_kinds(path) == ()


def test_a_cameras_second_track_is_heard(shared):
    samples = Sound(scan_video(shared / "reported-sound-and-forms/mono-tracks/C0001.MXF"), 16_000).samples(0, 6400)
    assert np.abs(np.fft.rfft(samples)).argmax() * 2.5 == 880
