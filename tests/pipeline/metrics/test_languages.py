import pytest

from reelcap.data.text.language import language_of
from reelcap.data.text.words import scored_words
from reelcap.pipeline.metrics.scoring import score
from tests.support.java import put_java_on_path

HINDI = {"1": "एक आदमी गिटार बजा रहा है।", "2": "दो कुत्ते घास पर दौड़ रहे हैं।"}
GERMAN = {"1": "Ein Mann spielt Gitarre.", "2": "Zwei Hunde laufen über die Wiese."}


def as_references(captions):
    return {video: [caption] for video, caption in captions.items()}


@pytest.mark.parametrize(
    ("captions", "language"),
    [
        (["a dog runs", "a cat"], "en"),
        (["dog", "pizza", "taxi", "piano", "tango", "karate", "sushi", "opera"], "en"),
        (["a ||| b", "..."], "en"),
        (["red circle moves left", "blue square moves up"], "en"),
        (["a café serves crème brûlée", "José and Zoë dance"], "en"),
        (list(GERMAN.values()), "de"),
        (["Een man is aan het koken of bakken.", "Twee honden rennen over het gras."], "nl"),
        (["Un homme joue de la guitare.", "Deux chiens courent sur la pelouse."], "fr"),
        (["Un hombre toca la guitarra.", "Dos perros corren por el césped."], "es"),
        (list(HINDI.values()), "hi"),
        (["猫がコーヒーを飲む。"], "ja"),
    ],
)
def test_the_language_is_english_unless_the_text_shows_otherwise(captions, language):
    assert language_of(captions) == language


def test_unspaced_scripts_are_scored_by_characters():
    assert scored_words("两只iPhone，在桌上。") == ["两", "只", "iphone", "在", "桌", "上"]
    references = {"1": ["一只风筝飞过田野。"], "2": ["厨师在搅拌绿色的汤。"]}
    scores = score({"1": "一只风筝飞过田地。", "2": "厨师在搅拌绿色的汤"}, references)
    assert scores.values["BLEU-1"] == pytest.approx(100 * 16 / 17)
    assert (scores.language, "by characters" in scores.tokenizer) == ("zh", True)


@pytest.mark.parametrize("captions", [HINDI, GERMAN])
def test_outside_english_java_plays_no_part(captions, monkeypatch, tmp_path):
    put_java_on_path(monkeypatch, tmp_path, f": > {tmp_path}/asked")
    scores = score({video: text[:-1] for video, text in captions.items()}, as_references(captions))
    assert (scores.values["ROUGE-L"], "METEOR" in scores.values) == (pytest.approx(100), False)
    assert "--language en" in scores.notes[0]
    assert not (tmp_path / "asked").exists()
    score(captions, as_references(captions), language="EN-gb")
    assert (tmp_path / "asked").exists()


def test_predictions_in_another_script_get_a_warning():
    notes = score(GERMAN, as_references(HINDI)).notes
    assert "mostly in Latin script and the references in Devanagari" in notes[0]
    assert not any("script" in note for note in score(HINDI, as_references(HINDI)).notes)
