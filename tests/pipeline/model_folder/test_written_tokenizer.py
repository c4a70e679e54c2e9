import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from reelcap.models.rules import Mask, Rules
from reelcap.pipeline.model_folder.written_tokenizer import WrittenTokenizer

CPU = torch.device("cpu")
FRAGMENTS = st.sampled_from([*"aAß ẞİıǅﬁ.,'-1猫ーก่ि。\u200d\n=", "Hund", "hund", "HUND", "iPhone", "IPhone"])


def learn(*captions, min_count=1, earlier=None):
    return WrittenTokenizer.learn(captions, min_count, earlier, None)


def allowed_after(tokenizer, ids, rules):
    mask = Mask(rules, tokenizer.special, len(tokenizer), CPU)
    forbidden = mask.forbidden(torch.tensor([[[tokenizer.special.start, *ids]]]))[0, 0]
    return {token.text for token, barred in zip(tokenizer.tokens, forbidden.tolist(), strict=True) if not barred}


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.text() | st.lists(FRAGMENTS).map("".join), max_size=5))
@example(["Jeremy O'Neil bakes at 180°C, then rests.", "¿Qué?  ", "...", "", "<UNKNOWN> <END>", "猫 cat猫"])
def test_any_text_comes_back_exactly(texts):
    tokenizer = learn("one word", *texts)
    assert [tokenizer.decode(tokenizer.encode(text)) for text in texts] == texts


def test_case_and_a_full_stop_change_only_the_last_id(tmp_path):
    texts = ["a dog runs", "A dog runs.", "A dog runs", "a dog runs!"]
    learn(*texts, min_count=4).save(tmp_path)
    tokenizer = WrittenTokenizer.load(tmp_path, None)
    plain, *styled = map(tokenizer.encode, texts)
    assert [ids[:-1] for ids in styled] == [plain] * 3
    assert [tokenizer.decode(ids) for ids in (plain, *styled)] == texts


def test_a_word_is_counted_in_every_case_and_punctuation_is_never_rare():
    tokenizer = learn("Dog; the DOG", "the dog sleeps", min_count=2)
    assert tokenizer.decode(tokenizer.encode("Dog; the DOG")) == "Dog; the DOG"
    assert tokenizer.encode("the dog sleeps")[-1] in tokenizer.special.unwritten
    assert [token.text for token in tokenizer.tokens if token.kind == "word"] == ["dog", "the"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Jeremy O'Neil bakes at 180°C, then rests.", 8),
        ("Zwei Hunde laufen über die Straße.", 6),
        ("एक आदमी गिटार बजा रहा है।", 6),
        ("一只风筝飞过田野。", 8),
        ("猫がiPhoneでコーヒーを飲む。", 11),
        ("แมวนั่งอยู่", 7),
    ],
)
def test_words_are_counted_without_punctuation_and_by_characters_where_there_are_no_spaces(text, words):
    tokenizer = learn(text)
    assert tokenizer.special.count_words(tokenizer.encode(text)) == words


def test_fine_tuning_keeps_every_earlier_id():
    earlier = learn("The cat, a Dog.")
    later = learn("the dog; ein Hund!", "An iPod", earlier=earlier)
    assert later.tokens[: len(earlier)] == earlier.tokens
    assert later.decode(earlier.encode("The cat, a Dog.")) == "The cat, a Dog."
    assert later.decode(later.encode("the dog; ein Hund!")) == "the dog; ein Hund!"


def test_the_rules_of_search_count_words_alone():
    tokenizer = learn("a man, a man, a dog.")
    a, man, comma, *_, stop = tokenizer.encode("a man, a man, a dog.")
    assert allowed_after(tokenizer, [], Rules(3)) == {"a", "man", "dog", ", "}
    assert allowed_after(tokenizer, [a, man, comma], Rules(3)) == {"a", "man", "dog"}
    assert allowed_after(tokenizer, [a, man, comma, a], Rules(3)) == {".", "<END>"}
    assert allowed_after(tokenizer, [a, man, stop], Rules(9)) == {"<END>"}
    assert allowed_after(tokenizer, [a, man, comma, a, comma], Rules(9, no_repeat=2)) == {"a", "dog"}
    assert allowed_after(tokenizer, [man, a], Rules(9, never_last=(a,))) == {"a", "man", "dog", ", "}
    assert allowed_after(tokenizer, [man, comma], Rules(2, never_last=(a,))) == {"man", "dog"}


def test_the_likeliest_ending_takes_the_probability_of_all():
    tokenizer = learn("a dog.", "a dog!")
    (*_, stop), (_, dog, bang) = tokenizer.encode("a dog."), tokenizer.encode("a dog!")
    chances = torch.zeros(1, 1, len(tokenizer))
    chances[..., [stop, bang, tokenizer.special.end, dog]] = torch.tensor([0.3, 0.2, 0.1, 0.4])
    merged = Mask(Rules(5), tokenizer.special, len(tokenizer), CPU).with_one_ending(chances.log()).exp()[0, 0]
    assert merged[[stop, bang, tokenizer.special.end, dog]].tolist() == pytest.approx([0.6, 0, 0, 0.4])
