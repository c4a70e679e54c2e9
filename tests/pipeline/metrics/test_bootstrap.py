import numpy as np
import pytest

from reelcap.pipeline.metrics.bootstrap import intervals, paired_intervals, students_factor
from reelcap.pipeline.metrics.scoring import score

SPREAD = np.tile([20.0, 60.0], 200)  # mean 40, standard error 1


def cider(values):
    return {str(video): {"CIDEr": value} for video, value in enumerate(values)}


def test_the_interval_of_a_mean_is_two_standard_errors_each_way():
    assert intervals(cider(SPREAD)) == {"CIDEr": pytest.approx((40 - 1.96, 40 + 1.96), abs=0.25)}


def test_pairing_cancels_what_videos_share():
    run = cider([*(SPREAD + 2), 1000])  # it scored a video that the other lacks
    assert paired_intervals([run], [cider(SPREAD)])["CIDEr"] == pytest.approx((2, 2, 2))


def test_seeds_that_differ_give_students_interval():
    ours, theirs = ([cider(SPREAD + shift) for shift in shifts] for shifts in ([1, 3, 5], [0, 1, 2]))
    reach = 4.3027 / 3**0.5  # the differences are 1, 2 and 3
    assert paired_intervals(ours, theirs, True)["CIDEr"] == pytest.approx((2, 2 - reach, 2 + reach), abs=1e-3)
    assert [students_factor(freedom) for freedom in (1, 4, 30)] == pytest.approx([12.706, 2.776, 2.042], abs=2e-3)


def share_of_alarms(seed_spread, same_models, gain=0.0, trials=400):
    """Each row has its own strengths by video, and each of its three seeds its own luck, overall and by video."""
    chance, alarms = np.random.default_rng(0), 0
    for _ in range(trials):
        shared = chance.gamma(2, 25, 60) + same_models * chance.normal(0, 5, (3, 1))
        strengths, luck = chance.normal(0, 3, (2, 1, 60)), chance.normal(0, seed_spread, (2, 3, 1))
        scores = shared + strengths + luck + chance.normal(0, 6, (2, 3, 60))
        ours, theirs = list(map(cider, scores[0] + gain)), list(map(cider, scores[1]))
        _, low, high = paired_intervals(ours, theirs, same_models)["CIDEr"]
        alarms += not low <= 0 <= high
    return alarms / trials


@pytest.mark.parametrize(("seed_spread", "same_models"), [(1.5, False), (5, False), (1.5, True)])
def test_equally_good_rows_seem_to_differ_about_one_time_in_twenty(seed_spread, same_models):
    assert 0.02 <= share_of_alarms(seed_spread, same_models) <= 0.07


def test_a_real_gain_is_still_found():
    assert share_of_alarms(1.5, False, gain=8, trials=100) > 0.8


def test_bleu_is_resampled_from_pooled_counts():
    references = {"1": ["a b c d e f"], "2": ["g h"]}
    right, partly = (score({"1": "a b c d e f", "2": second}, references, java=False) for second in ("g h", "x y"))
    # Six of eight words are right; the mean of the two videos' own scores would be 50.
    assert paired_intervals([partly.per_video], [right.per_video])["BLEU-1"] == pytest.approx((-25, -100, 0), abs=1e-4)


def test_meteor_is_resampled_from_its_counts():
    # Two of four content words match exactly, in one chunk: 0.5 * (1 - 0.6 * (1/2) ** 0.2).
    counts = [4, 4, 0, 0, 2, 2, 0, 0, *[0] * 12, 1, 2, 2]
    assert intervals({"1": {"METEOR": counts}})["METEOR"] == pytest.approx((23.8835, 23.8835), abs=1e-3)
