from collections import Counter

import pytest

from reelcap.data.text.vocabulary import SPECIAL, Vocabulary
from reelcap.pipeline.settings.records import TrainSettings
from reelcap.pipeline.training.batches import draw_epoch, teacher_words
from tests.support.models import END, PAD, START, tiny_model

CAPTIONS = [[(video, k) for k in range(count)] for video, count in enumerate([5, 1, 8, 3])]


@pytest.mark.parametrize("each", [1, 4])
def test_an_epoch_of_pairs_shows_every_caption_once_with_its_own_video(each):
    steps = draw_epoch(CAPTIONS, TrainSettings(batch_size=8, captions_per_video=each), seed=0, epoch=0)
    shown = [(row, caption) for step in steps for row, captions in step for caption in captions]
    assert Counter(shown) == Counter((row, caption) for row, video in enumerate(CAPTIONS) for caption in video)
    assert max(len(captions) for step in steps for _, captions in step) == each
    assert len(steps[0]) == 8 // each


def test_an_epoch_of_videos_shows_every_video_once_and_differs_from_the_next():
    settings = TrainSettings(batch_size=4, captions_per_video=2, epoch="videos")
    first, again, second = (draw_epoch(CAPTIONS, settings, 0, epoch) for epoch in (0, 0, 1))
    assert sorted(row for step in first for row, _ in step) == [0, 1, 2, 3]
    assert first == again != second


def test_a_cut_caption_is_not_taught_to_end():
    read, target = teacher_words([[[4, 5, 6, 7], [8]], [[9, 9, 9]]], 3, tiny_model("tdam"))
    assert target.tolist() == [4, 5, 6, 8, END, 9, 9, 9, END]
    assert read.ids.tolist() == [[[START, 4, 5, PAD], [START, 8, PAD, PAD]], [[START, 9, 9, 9], [PAD] * 4]]
    assert read.lengths.tolist() == [[3, 2], [4, 0]]


def test_the_vocabulary_drops_rare_words_and_learns_which_never_end_a_caption():
    vocabulary = Vocabulary.build([["ein", "hund"]] * 30 + [["ein", "wal"]], min_count=2)
    assert vocabulary.words == [*SPECIAL, "ein", "hund"]
    assert vocabulary.never_last == ["ein"]
    assert vocabulary.decode(vocabulary.encode(["wal"])) == ["<UNKNOWN>"]
