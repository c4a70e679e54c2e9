import json
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from reelcap.data.video import look, pictures
from reelcap.data.video.kinds import video_kinds
from reelcap.data.video.pictures import Pictures
from reelcap.data.video.scan import scan_video
from reelcap.flows.cli.commands.features.frames import frames
from tests.support.odd_videos import LOSSLESS, retimed, write_colour, write_cropped, write_interlaced, write_transparent
from tests.support.videos import clock_frame, shown_seconds, write_tracks, write_video

ORANGE = np.array([0.8, 0.4, 0.1])
BT601, BT709, BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)
"""The shares of red and of blue in luma."""
TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])


def first_frame(path):
    return Pictures(scan_video(path)).frame(0).astype(int)


def kinds(path):
    return [kind.rstrip(" 0123456789") for kind in video_kinds(path)]


def yuv(rgb, shares):
    luma = np.dot(rgb, (shares[0], 1 - sum(shares), shares[1]))
    return luma, (rgb[2] - luma) / (2 - 2 * shares[1]), (rgb[0] - luma) / (2 - 2 * shares[0])


@pytest.mark.parametrize(
    ("size", "tag", "coded", "is_new"),
    [
        ((720, 576), 2, yuv(ORANGE, BT601), False),
        ((960, 720), 2, yuv(ORANGE, BT709), True),
        ((1280, 536), 2, yuv(ORANGE, BT709), True),
        ((1280, 720), 6, yuv(ORANGE, BT601), False),
        ((1280, 720), 1, yuv(ORANGE, BT709), False),
        ((64, 48), 10, yuv(ORANGE, BT2020), True),
        ((65, 47), 8, ORANGE @ [[0.25, -0.25, 0.5], [0.5, 0.5, 0], [0.25, -0.25, -0.5]], True),
    ],
)
def test_colours_follow_the_matrix_that_a_player_takes(tmp_path, size, tag, coded, is_new):
    path = write_colour(tmp_path / "a.mkv", coded, size, colorspace=tag)
    assert first_frame(path)[20, 20] == pytest.approx(255 * ORANGE, abs=3)
    assert kinds(path) == ["has another matrix"] * is_new


def pq(linear):
    power = (linear * 203 / 10_000) ** 0.1593
    return ((0.8359 + 18.8516 * power) / (1 + 18.6875 * power)) ** 78.84375


def hlg(linear):
    """For a display of 1,000 nits."""
    shown = linear * 203 / 1000
    scene = shown * np.dot(shown, (0.2627, 0.6780, 0.0593)) ** (-0.2 / 1.2)
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), 0.17883 * np.log(np.abs(12 * scene - 0.28467)) + 0.55991)


@pytest.mark.parametrize(
    ("transfer", "encode"),
    [(18, hlg), *(pytest.param(*one, marks=pytest.mark.slow) for one in [(16, pq), (14, lambda x: x ** (1 / 2.4))])],
)
def test_hdr_and_wide_colours_come_as_on_an_ordinary_screen(tmp_path, transfer, encode):
    coded = encode(TO_BT2020 @ ORANGE**2.4)
    assert np.abs(coded - ORANGE).max() > 0.09
    path = write_colour(tmp_path / "a.mp4", yuv(coded, BT2020), colorspace=9, color_primaries=9, color_trc=transfer)
    assert first_frame(path)[20, 20] == pytest.approx(255 * ORANGE, abs=15)
    assert kinds(path) == ["has wide colours"]


@pytest.mark.parametrize("top_first", [True, False])
@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.avi", "mpeg4"), ("a.ts", "mpeg2video")])
def test_an_interlaced_frame_shows_its_first_field(tmp_path, name, codec, top_first):
    frame = first_frame(path := write_interlaced(tmp_path / name, codec, top_first))[4:-4]
    assert frame[:, :28].min() > 230 and frame[:, 36:].max() < 25
    assert kinds(path) == ["is interlaced"]


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [
        ("a.mov", "qtrle", "argb"),
        ("a.mov", "prores_ks", "yuva444p10le"),
        ("a.webm", "libvpx-vp9", "yuva420p"),
        ("a.webm", "libvpx", "yuva420p"),
        ("a.avi", "rawvideo", "bgra"),
    ],
)
def test_transparency_is_laid_over_black(tmp_path, name, codec, pixel_format):
    frame = first_frame(path := write_transparent(tmp_path / name, codec, pixel_format))
    assert frame[24, [16, 48, 80]] == pytest.approx(np.outer([0, 0.5, 1], [240, 120, 0]), abs=6)
    assert kinds(path) == ["is transparent"]


def test_hdr_of_an_odd_width_keeps_its_colours(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "tone_mapped", lambda pixels, *colours: pixels >> 8)
    marks = {"colorspace": 9, "color_trc": 18, "pix_fmt": "yuv420p10le", "sample_aspect_ratio": Fraction(4, 3)}
    frame = first_frame(write_colour(tmp_path / "a.mp4", yuv(ORANGE, BT2020), (320, 240), **marks))
    assert frame.shape == (240, 427, 3) and np.abs(frame - 255 * ORANGE).max() < 3


def test_pictures_that_begin_long_after_the_sound_are_looked_at_too(tmp_path):
    whole = write_video(tmp_path / "a.mkv", 12, True, rate=1, size=(1280, 72), options=LOSSLESS | {"g": "10"})
    late = retimed(whole, tmp_path / "a.ts", lambda kind, at: None if kind == "video" and at < 9.9 else 1)
    assert kinds(late) == ["has another matrix", "starts late"]


def test_an_avi_whose_fourth_byte_is_unused_is_not_black(tmp_path):
    assert first_frame(write_transparent(tmp_path / "a.avi", "rawvideo", "bgra", [0]))[0, 0].tolist() == [240, 120, 0]


def test_the_crop_comes_before_the_turn(tmp_path):
    path = write_cropped(tmp_path / "a.mp4", 24, 2, 8, 4)
    assert np.abs(first_frame(path) - clock_frame(0)[8:-4, 24:-2]).mean() < 4 and kinds(path) == ["is cropped"]
    turned = first_frame(write_cropped(tmp_path / "b.mp4", 24, 2, 8, 4, turn=(180, False)))
    assert np.abs(turned - clock_frame(0)[4:-8, 2:-24]).mean() < 4


def test_the_default_picture_track_is_taken(tmp_path):
    path = write_tracks(tmp_path / "a.mkv", *[(25, (96, 64))] * 3, default=1)
    assert shown_seconds(first_frame(path)) == 10 and "has a later default track" in kinds(path)


def test_an_ordinary_video_meets_no_filter_and_keeps_its_key(tmp_path, monkeypatch):
    monkeypatch.delattr(look, "Graph")
    for name in ("a.mp4", "a.mkv", "a.ts", "a.avi"):
        path = write_video(tmp_path / name, sound=True, sound_codec="mp2", options={"bf": "2"})
        assert shown_seconds(first_frame(path)) == 0 and kinds(path) == [], name
    assert kinds(write_video(tmp_path / "slow.avi", rate=5, options={"bf": "0"})) == []


@pytest.mark.slow
def test_the_reported_videos_look_as_in_a_player(shared, tmp_path):
    folder = shared / "reported-inputs"
    cases = {name: one for name, one in json.loads((folder / "expected.json").read_bytes()).items() if "video" in one}
    for name, case in cases.items():
        frames(folder / name / case["video"], tmp_path / name, steps=1)
        ours, right = Image.open(tmp_path / name / "000.png"), Image.open(folder / name / case["like"]).convert("RGB")
        assert ours.width / ours.height == pytest.approx(case["aspect"], abs=0.02), name
        assert np.abs(np.asarray(ours.resize((64, 64)), int) - right.resize((64, 64))).mean() < case["within"], name
    assert len(cases) == 7
