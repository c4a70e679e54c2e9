import numpy as np
import pytest

from pipeline.metrics.bootstrap import intervals, paired_interval
from pipeline.metrics.scoring import score

SPREAD = np.tile([20.0, 60.0], 200)  # mean 40, standard error 1


def cider(values):
    return {str(video): {"CIDEr": value} for video, value in enumerate(values)}


def test_the_interval_of_a_mean_is_two_standard_errors_each_way():
    assert intervals(cider(SPREAD)) == {"CIDEr": pytest.approx((40 - 1.96, 40 + 1.96), abs=0.25)}


def test_pairing_cancels_what_videos_share_and_averages_seeds():
    seeds = [cider(SPREAD + 1), cider([*(SPREAD + 2), 1000])]  # one run scored a video that the others lack
    assert paired_interval(seeds, [cider(SPREAD)], "CIDEr") == pytest.approx((1.5, 1.5, 1.5))


def test_bleu_is_resampled_from_pooled_counts():
    references = {"1": ["a b c d e f"], "2": ["g h"]}
    right, partly = (score({"1": "a b c d e f", "2": second}, references, java=False) for second in ("g h", "x y"))
    # Six of eight words are right; the mean of the two videos' own scores would be 50.
    assert paired_interval([partly.per_video], [right.per_video], "BLEU-1") == pytest.approx((-25, -100, 0), abs=1e-4)


def test_meteor_is_resampled_from_its_counts():
    # Two of four content words match exactly, in one chunk: 0.5 * (1 - 0.6 * (1/2) ** 0.2).
    counts = [4, 4, 0, 0, 2, 2, 0, 0, *[0] * 12, 1, 2, 2]
    assert intervals({"1": {"METEOR": counts}})["METEOR"] == pytest.approx((23.8835, 23.8835), abs=1e-3)
