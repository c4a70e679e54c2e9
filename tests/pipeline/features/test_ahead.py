import itertools
import threading

import pytest

from reelcap.pipeline.features.live import ahead


def test_items_are_made_while_the_last_is_in_use_but_only_so_many():
    made, third = [], threading.Event()

    def items():
        for number in itertools.count():
            made.append(number)
            if number == 3:
                third.set()
            yield from (None, number)

    arriving = ahead(items(), most=2)
    assert next(arriving) == 0 and third.wait(60)
    arriving.close()
    assert made == [0, 1, 2, 3]  # one in use, two waiting, and one with no room


def test_an_error_comes_after_the_items_before_it():
    arriving = ahead((1 / number for number in (1, 2, 0)), most=5)
    assert (next(arriving), next(arriving)) == (1, 0.5)
    with pytest.raises(ZeroDivisionError):
        next(arriving)


def test_stopping_early_ends_work_that_has_nothing_to_give_yet():
    ended = []

    def items():
        try:
            yield from itertools.chain([1], itertools.repeat(None))
        finally:
            ended.append(True)

    arriving = ahead(items(), most=1)
    next(arriving)
    arriving.close()
    assert ended
