import json
from collections import defaultdict

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from reelcap.pipeline.metrics.prepared import References
from reelcap.pipeline.metrics.scoring import _score_tokens
from reelcap.pipeline.progress import unshown

WORDS = st.sampled_from(["a", "man", "dog", "runs", "is"])
CAPTION = st.lists(WORDS | st.sampled_from(["rare", "rarer", "1\xa01/2"]), max_size=12)
VIDEO = st.tuples(CAPTION, st.lists(WORDS, min_size=1, max_size=70), st.lists(CAPTION, max_size=4))


def assert_equal_to_pycocoevalcap(predictions, references):
    truth = {video: [" ".join(tokens) for tokens in captions] for video, captions in references.items()}
    guess = {video: [" ".join(predictions[video])] for video in references}
    bleu, each_bleu = Bleu(4).compute_score(truth, guess, verbose=0)
    rouge, each_rouge = Rouge().compute_score(truth, guess)
    cider, each_cider = Cider().compute_score(truth, guess)

    prepared, captions = References(truth), [texts[0] for texts in guess.values()]
    for ours, theirs in [(prepared.bleu4, each_bleu[3]), (prepared.rouge_l, each_rouge), (prepared.cider, each_cider)]:
        assert list(ours(list(truth), captions)) == pytest.approx(list(theirs), abs=1e-9)
    names = ["BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "ROUGE-L", "CIDEr"]
    expected = {name: 100 * value for name, value in zip(names, [*bleu, rouge, cider], strict=True)}
    pairs = {video: (guess[video][0], truth[video]) for video in truth}
    assert _score_tokens(pairs, [], "", [], unshown).values == pytest.approx(expected, abs=1e-7)


@settings(max_examples=150, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(VIDEO, min_size=1, max_size=5))
def test_any_captions_score_as_in_pycocoevalcap(videos):
    predictions = {str(number): video[0] for number, video in enumerate(videos)}
    references = {str(number): [video[1], *video[2]] for number, video in enumerate(videos)}
    assert_equal_to_pycocoevalcap(predictions, references)


def test_real_captions_score_as_in_pycocoevalcap(shared):
    captions = defaultdict(list)
    for row in json.loads((shared / "caption-forms/msvd_val_coco.json").read_text(encoding="utf-8"))["annotations"]:
        captions[str(row["image_id"])].append(row["caption"].lower().split())
    assert_equal_to_pycocoevalcap(
        {video: rows[0] for video, rows in captions.items()}, {video: rows[1:] for video, rows in captions.items()}
    )


def test_an_exact_match_of_three_words_has_no_four_gram_and_scores_three_quarters():
    prepared = References({"1": ["a dog runs"], "2": ["two cats sleep soundly"]})
    assert prepared.cider(["1", "2"], ["a dog runs", "two cats sleep soundly"]) == pytest.approx([7.5, 10])
