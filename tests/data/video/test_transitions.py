from itertools import islice, pairwise

import av
import numpy as np
import pytest
from PIL import Image, ImageDraw

from reelcap.data.video.grid import Scenes
from reelcap.data.video.scan import scan_video
from reelcap.data.video.shots.scenes import find_scenes
from reelcap.data.video.shots.transitions import TransitionDetector
from reelcap.pipeline.settings.records import SceneSettings
from tests.support.videos import MSVD_WITH_CUTS, write_film

SIZE = (64, 48)
TIMES = {
    "3 a second": np.arange(0, 8, 1 / 3),
    "25 a second": np.arange(0, 8, 1 / 25),
    "60 a second": np.arange(0, 8, 1 / 60),
    "variable": np.sort(np.random.default_rng(0).uniform(0, 8, 120)),
}


def shot(seed, speed=1.0, zoom=0.0):
    """A function from seconds to a frame, of a camera that pans (pixels a second) or zooms over smooth blotches."""
    blotches = np.random.default_rng(seed).integers(0, 256, (8, 128, 3), np.uint8)
    world = Image.fromarray(blotches).resize((1024, 64), Image.Resampling.BICUBIC)

    def frame(seconds):
        x, scale = 32 + speed * seconds, 1 / (1 + zoom * seconds)
        box = (x - 32 * scale, 32 - 24 * scale, x + 32 * scale, 32 + 24 * scale)
        return np.asarray(world.resize(SIZE, Image.Resampling.BILINEAR, box), float)

    return frame


def blend(first, second, start, length):
    """Either of the two may be a level, such as 0 for black."""

    def frame(seconds):
        share = np.clip((seconds - start) / length, 0, 1)
        a, b = (one(seconds) if callable(one) else one for one in (first, second))
        return (1 - share) * a + share * b

    return frame


def fade(level, length, hold=0.1):
    """From one shot to another, centred on 4 s."""
    return blend(blend(shot(0), level, 4 - (hold + length) / 2, length / 2), shot(1), 4 + hold / 2, length / 2)


def changes_of_shot(path, **settings):
    wanted = Scenes(**vars(SceneSettings(**settings)))
    return [start for start, _ in find_scenes(scan_video(path), wanted, lambda: None)[1:]]


def boundaries(film, times=TIMES["25 a second"], cuts=()):
    detector = TransitionDetector()
    for seconds in times:
        detector.add(seconds, film(seconds).clip(0, 255).astype(np.uint8))
    return sorted(detector.boundaries(dict.fromkeys(cuts, 50.0)))


@pytest.mark.parametrize("length", [0.5, 1, 2])
@pytest.mark.parametrize("rate", TIMES)
def test_a_dissolve_is_one_boundary_near_its_middle(rate, length):
    film = blend(shot(0), shot(1), 4 - length / 2, length)
    assert boundaries(film, TIMES[rate]) == pytest.approx([4], abs=0.35)


@pytest.mark.parametrize("level", [0, 255])
@pytest.mark.parametrize(("length", "hold"), [(0.5, 0.2), (2, 0.2), (1, 3)])
@pytest.mark.parametrize("rate", ["3 a second", "variable"])
def test_a_fade_is_one_boundary_in_the_middle_of_its_blank_frames(rate, length, hold, level):
    assert boundaries(fade(level, length, hold), TIMES[rate]) == pytest.approx([4], abs=0.2)


def test_black_bars_do_not_hide_a_fade_through_white():
    film = fade(255, 2)
    assert boundaries(lambda t: np.pad(film(t), ((9, 9), (0, 0), (0, 0)))) == pytest.approx([4], abs=0.1)


def test_fading_in_at_the_start_and_out_at_the_end_divides_nothing():
    assert boundaries(blend(blend(0, shot(0), 2, 1), 0, 5, 1), cuts=[2.04]) == []


def test_a_hard_cut_keeps_its_time():
    assert boundaries(blend(shot(0), shot(1), 3.99, 0.01), cuts=[4.0]) == [4.0]


def crossed(seconds):
    frame, x = shot(0)(seconds), round(40 * (seconds - 3))
    frame[:, max(x - 30, 0) : max(x, 0)] = 40
    return frame


ONE_SHOT = {
    "slow pan": shot(0, speed=5),
    "pan": shot(0, speed=15),
    "fast pan": shot(0, speed=100),
    "zoom": shot(0, zoom=0.5),
    "someone crosses": crossed,
    "lights dim": blend(shot(0), lambda t: 0.2 * shot(0)(t), 3, 1),
    "lights dim in a pan": lambda t: shot(0, speed=10)(t) * np.interp(t, [3, 4], [1, 0.25]),
    "overexposure": blend(shot(0), lambda t: 60 + 1.5 * shot(0)(t), 3, 1),
    "dark and flickering": lambda t: shot(0)(t) * (0.07 + 0.03 * np.sin(3 * t)),
}


@pytest.mark.parametrize("name", ONE_SHOT)
def test_motion_and_lighting_are_no_boundaries(name):
    assert boundaries(ONE_SHOT[name]) == []


def test_a_film_is_divided_once_at_each_kind_of_change(tmp_path):
    film = blend(fade(0, 0.4, hold=2), shot(2), 7, 1)
    frames = (film(seconds).astype(np.uint8) for seconds in np.arange(250) / 25)
    write_film(tmp_path / "film.mkv", [frames, [shot(3)(0).astype(np.uint8)] * 50], size=SIZE)
    assert changes_of_shot(tmp_path / "film.mkv", min_seconds=0) == pytest.approx([4, 7.5, 10], abs=0.2)


def lit(film, level, shares):
    """The film, mixed with a level by these shares in the frames from 2 s on."""
    share_of = dict(enumerate(shares, start=50))
    return lambda seconds: film(seconds) + (level - film(seconds)) * share_of.get(round(25 * seconds), 0)


def joined(*films):
    """Each film is shown for 2 s."""
    return lambda seconds: films[int(seconds / 2)](seconds)


def card(ground, ink):
    picture = Image.new("RGB", (320, 240), (ground,) * 3)
    ImageDraw.Draw(picture).text((130, 115), "Chapter Two", fill=(ink,) * 3)
    pixels = np.asarray(picture.resize(SIZE, Image.Resampling.BOX), float)
    return lambda seconds: pixels


STROBE = [0.8, 0, 0, 0, 0] * 14
FLASHES_AND_CARDS = {
    "flash": (lit(shot(0, speed=10), 255, [1]), []),
    "faint flash": (lit(shot(0), 255, [0.3, 0.3]), []),
    "flash that dies away": (lit(shot(0), 255, 0.7 ** np.arange(12)), []),
    "strobe": (lit(shot(0, speed=10), 255, STROBE), []),
    "red strobe": (lit(shot(0), np.array([255, 0, 0]), STROBE), []),
    "strobe in the dark": (lit(shot(0), 0, [1, 1, 1, 1, 0, 0] * 12), []),
    "lightning at night": (lit(lambda seconds: shot(0)(0) / 50, shot(0)(0), [1, 1, *[0] * 45] * 2), []),
    "flash just before a cut": (lit(joined(shot(0), shot(0), shot(1)), 255, [0] * 35 + [1]), [4]),
    "flash between two shots": (lit(joined(shot(0), shot(1), shot(1)), 255, [1, 1]), [2]),
    "flash into a darker shot that looks alike": (
        lit(joined(shot(0), *[lambda seconds: 0.3 * shot(0)(seconds)] * 2), 0, [0.9]),
        [2],
    ),
    "cut in a strobe": (lit(joined(shot(0), shot(0), shot(1)), 255, [0, 0, *STROBE]), [4]),
    "dark card": (joined(shot(0), card(0, 255), shot(1)), [2, 4]),
    "bright card": (joined(shot(0), card(255, 0), shot(1)), [2, 4]),
    "plain black": (joined(shot(0), card(0, 0), shot(1)), [2, 4]),
    "cards at both ends": (joined(card(0, 255), shot(0), card(0, 255)), [2, 4]),
    "two cards": (joined(shot(0), card(0, 255), card(255, 0)), [2, 4]),
    "card between fades": (blend(blend(shot(0), card(0, 255), 1.5, 0.5), shot(1), 4, 0.5), [2, 4]),
    "black before the film": (joined(card(0, 0), shot(0), shot(0)), []),
}


@pytest.mark.parametrize("name", FLASHES_AND_CARDS)
def test_a_flash_is_no_cut_and_a_title_card_is_a_shot(tmp_path, name):
    film, expected = FLASHES_AND_CARDS[name]
    frames = (film(seconds).astype(np.uint8) for seconds in np.arange(150) / 25)
    write_film(tmp_path / "film.mkv", [frames], size=SIZE)
    assert changes_of_shot(tmp_path / "film.mkv") == pytest.approx(expected, abs=0.1)


def test_a_dozen_real_shots_are_parted_at_their_dissolves(shared, tmp_path):
    """Each shot has 100 frames, and shares 25 with the next: a dissolve of 1 s every 3 s."""
    clips = [path for path in sorted(shared.glob("msvd/YouTubeClips/*")) if not path.name.startswith(MSVD_WITH_CUTS)]
    shots = []
    for path in clips[:12]:
        with av.open(str(path)) as container:
            frames = islice(container.decode(video=0), 100)
            shots.append(np.stack([frame.to_ndarray(width=128, height=96, format="rgb24") for frame in frames]))
        shots[-1] = shots[-1][np.arange(100) * len(shots[-1]) // 100]
    shares = np.arange(25).reshape(-1, 1, 1, 1) / 25
    for before, after in pairwise(shots):
        before[75:] = (1 - shares) * before[75:] + shares * after[:25]
    write_film(tmp_path / "film.mp4", [shots[0], *(frames[25:] for frames in shots[1:])], size=(128, 96))
    starts = changes_of_shot(tmp_path / "film.mp4")
    found = sum(any(abs(start - middle) <= 0.7 for start in starts) for middle in 3.5 + 3 * np.arange(11))
    print(f"{found} of 11 dissolves, in {len(starts)} boundaries")
    assert found >= 9
    assert len(starts) - found <= 2
