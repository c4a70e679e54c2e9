import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from reelcap.data.datasets.annotations import read_annotations
from reelcap.data.text.words import detokenize, tokenize
from reelcap.pipeline.metrics.java import ptb_tokenize
from tests.support.java import require_java

# The right-hand sides are the output of Stanford's tokenizer, as pycocoevalcap runs it.
AS_PTB = {
    "A man's dog doesn't run.": "a man 's dog does n't run",
    "He cannot, and they're gonna (maybe) win!": "he can not and they 're gon na -lrb- maybe -rrb- win",
    'a "well-known" t-shirt -- costs $3.50; 50% off...': "a well-known t-shirt costs $ 3.50 50 % off",
    "The U.S. team at 10:30, 1,000 fans?!": "the u.s. team at 10:30 1,000 fans ?!",
    "the girls' café has a grey colour": "the girls café has a grey colour",
    "wow!! it’s “ok” 😀 yes": "wow !! it 's ok yes",
    "...": "",
}


@pytest.mark.parametrize(("text", "tokens"), AS_PTB.items())
def test_english_is_split_as_by_the_ptb_tokenizer(text, tokens):
    assert tokenize(text) == tokens.split()


@pytest.mark.parametrize("text", ["एक आदमी खाना बना रहा है", "ผู้ชาย กำลัง", "رَجُل يطبخ", "мужчина готовит", "一个 男人"])
def test_other_scripts_keep_their_letters_and_marks(text):
    assert tokenize(f"«{text}».") == text.split()


def test_an_accent_is_the_same_whether_composed_or_not():
    assert tokenize("cafe\u0301") == ["caf\u00e9"]


def test_a_caption_cannot_spell_a_special_token():
    assert "<unk>" not in tokenize("a <unk> runs")


def test_detokenized_text_is_readable():
    text = "the man's dog can't (or cannot) pay $5 or 50%"
    assert detokenize(tokenize(text)) == text


@settings(max_examples=300, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(tokenize(" ".join(AS_PTB))), max_size=8))
def test_words_in_any_order_survive_detokenizing(tokens):
    assert tokenize(detokenize(tokens)) == tokens


def test_real_captions_are_split_as_by_the_ptb_tokenizer(shared):
    require_java()
    files = [*shared.glob("caption-forms/*"), *shared.glob("msvd/sents_*"), shared / "msrvtt-800/videodatainfo.json"]
    entries = [entry for file in files for entry in read_annotations([file]).entries.values()]
    captions = sorted({caption for entry in entries for caption in entry.captions})
    pairs = zip(captions, ptb_tokenize(captions), strict=True)
    different = [caption for caption, theirs in pairs if tokenize(caption) != theirs.split()]
    assert len(captions) > 90_000
    assert len(different) <= 4, different
