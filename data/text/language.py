"""Whether captions are in English, the one language that the PTB tokenizer and METEOR's tables know."""

import functools
from collections.abc import Sequence
from typing import Any

from reelcap.data.text.scripts import script_shares

ENGLISH = "en"
_SAMPLE = 400
_MOSTLY = 0.9
_PLAINLY_ENGLISH = frozenset({"the", "and", "with", "are", "is", "of", "his", "someone", "woman", "people"})
_DOUBT = 1e-4
"""Text in Latin letters counts as English unless the chance of that is below this."""


def language_of(captions: Sequence[str]) -> str:
    """The code of the captions' language, such as `de`, guessed from a sample."""
    sample = captions[:: 1 + len(captions) // _SAMPLE]
    scripts = script_shares(sample)
    if not scripts:
        return ENGLISH
    text = " ".join(sample).lower()
    latin = scripts.get("Latin", 0) >= _MOSTLY
    if latin and _plainly_english(text.split()):  # this spares the usual case the loading of a model
        return ENGLISH
    chances = dict(_identifier().rank(text))
    if latin and chances[ENGLISH] >= _DOUBT:
        return ENGLISH
    return max(chances.keys() - {ENGLISH}, key=lambda code: (chances[code], code))


def is_english(language: str) -> bool:
    return language.lower().replace("_", "-").partition("-")[0] in (ENGLISH, "english")


def _plainly_english(words: list[str]) -> bool:
    """Whether common English words are frequent. Dutch shares two of them, so three different ones are needed."""
    common = [word for word in words if word in _PLAINLY_ENGLISH]
    return len(set(common)) >= 3 and len(common) >= 0.08 * len(words)


@functools.cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
