import numpy as np
import pytest

from reelcap.data.video.grid import Windows, frames_shown, resample, spans

TEN_A_SECOND = np.arange(20) / 10


def test_windows_are_centred_on_the_steps():
    assert Windows(2, frames=3, frame_rate=4).seconds(8).tolist() == [[1.75, 2, 2.25], [5.75, 6, 6.25]]
    assert Windows(1, frames=2, frame_rate=1).seconds(8).tolist() == [[3.5, 4.5]]


def test_a_time_gets_the_frame_on_screen_even_at_its_very_start():
    assert frames_shown(TEN_A_SECOND, np.array([0.19, 0.7 - 0.4, 0.1 + 0.2]), 0, 2) == (1, 3, 3)


def test_edge_frames_repeat_outside_the_span():
    assert frames_shown(TEN_A_SECOND, np.array([-5, 0.25, 0.5, 5]), 1, 1.5) == (10, 12, 14, 14)


@pytest.mark.parametrize(
    ("duration", "expected"),
    [(3, [(0, 3)]), (20, [(0, 10), (10, 20)]), (24, [(0, 10), (10, 24)]), (26, [(0, 10), (10, 20), (20, 26)])],
)
def test_a_short_remainder_joins_the_last_window(duration, expected):
    assert spans(duration, 10) == expected


@pytest.mark.parametrize(
    ("steps", "expected"), [(3, [0, 3, 6]), (1, [3]), (2, [1, 5]), (6, [0, 0, 3, 3, 6, 6]), (4, [0, 2, 4, 6])]
)
def test_resampling_averages_the_rows_that_a_step_covers(steps, expected):
    assert resample(np.array([[0], [3], [6]]), steps)[:, 0] == pytest.approx(expected)
