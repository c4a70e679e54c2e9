"""Final scores, equal to pycocoevalcap's. Its tokenizer and METEOR are used; its other scorers are too slow."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from reelcap.data.datasets.check import FEW_VIDEOS, TOO_FEW
from reelcap.data.errors import InputError
from reelcap.data.text.language import ENGLISH, is_english, language_of
from reelcap.data.text.scripts import is_unspaced, script_shares
from reelcap.data.text.words import scored_text
from reelcap.pipeline.metrics.bleu import BLEU_NAMES, bleu_scores
from reelcap.pipeline.metrics.grams import GramIndex
from reelcap.pipeline.metrics.java import HOW_TO_GET_JAVA, JavaError, java_available, ptb_tokenize
from reelcap.pipeline.metrics.meteor import meteor_counts, meteor_score
from reelcap.pipeline.metrics.rouge import Rouge
from reelcap.pipeline.progress import Update, unshown

Predictions = Mapping[str, str]
ReferenceTexts = Mapping[str, Sequence[str]]
Pairs = dict[str, tuple[str, list[str]]]
"""By video, its caption and its references."""

PTB_TOKENIZER = "Stanford PTB 3.4.1"
PYTHON_TOKENIZER = "Reelcap (Python)"
CHARACTER_TOKENIZER = "Reelcap (Python), by characters in unspaced scripts"


@dataclass(frozen=True)
class Scores:
    values: dict[str, float]
    """By metric, times 100. METEOR is absent without Java."""
    tokenizer: str
    notes: list[str] = field(default_factory=list)
    per_video: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By video: "CIDEr" and "ROUGE-L" times 100, and under "BLEU" and "METEOR" the counts that add up to those."""
    language: str = ENGLISH


def score(
    predictions: Predictions,
    references: ReferenceTexts,
    meteor: bool = True,
    java: bool = True,
    language: str = "",
    update: Update = unshown,
) -> Scores:
    """Score every prediction. References of other videos play no part, not even in CIDEr's word weights."""
    return score_splits({"": (predictions, references)}, meteor, java, language, update)[""]


def score_splits(
    splits: Mapping[str, tuple[Predictions, ReferenceTexts]],
    meteor: bool = True,
    java: bool = True,
    language: str = "",
    update: Update = unshown,
) -> dict[str, Scores]:
    """Score each split by itself, starting each Java program once for all: METEOR takes seconds to load.

    Without a `language`, the references' is guessed. Only English goes through Java.
    """
    pairs = {name: _pair_up(*split) for name, split in splits.items()}
    captions = [caption for split in pairs.values() for caption, _ in split.values()]
    references = [text for split in pairs.values() for _, texts in split.values() for text in texts]
    notes = _other_script_note(captions, references)
    is_guessed = not language
    if is_guessed:
        language = language_of(references)
    if not is_english(language):
        java = False
        notes.append(_not_english_note(language, is_guessed))
    elif java and not java_available():
        java = False
        if meteor:
            notes.append(f"No METEOR, since Java is missing or does not run: {HOW_TO_GET_JAVA} and score again.")
    pairs, tokenizer = _tokenized(pairs, java, notes, update)
    counts = _meteor_by_split(pairs, notes, update) if java and meteor else {}
    return {
        name: replace(_score_tokens(split, counts.get(name, []), tokenizer, notes, update), language=language)
        for name, split in pairs.items()
    }


def said_once(notes: Iterable[str]) -> list[str]:
    """The notes without repeats. All notes that there are too few videos count as one, whatever their figures."""
    first: dict[str, str] = {}
    for note in notes:
        first.setdefault(TOO_FEW if note.startswith(TOO_FEW) else note, note)
    return list(first.values())


def _pair_up(predictions: Predictions, references: ReferenceTexts) -> Pairs:
    if not predictions:
        raise InputError("There are no predictions to score.")
    if unknown := next((video for video in predictions if not references.get(video)), None):
        raise InputError(f"The video {unknown} has a prediction and no references.")
    return {video: (caption, list(references[video])) for video, caption in predictions.items()}


def _other_script_note(predictions: list[str], references: list[str]) -> list[str]:
    """A warning if the predictions are mostly in another script than the references, judged by a sample of each."""
    predicted = script_shares(predictions[:: 1 + len(predictions) // 2000])
    expected = script_shares(references[:: 1 + len(references) // 2000])
    in_common = sum(min(share, expected.get(script, 0)) for script, share in predicted.items())
    if not predicted or not expected or in_common > 0.5:
        return []
    return [
        f"The predictions are mostly in {next(iter(predicted))} script and the references in {next(iter(expected))}, "
        "so these scores mean little. Use references in the model's language."
    ]


def _not_english_note(language: str, is_guessed: bool) -> str:
    note = f"No METEOR, which knows only English: the references are in {language!r}."
    if is_guessed:
        note += " That is a guess: if they are English, say so with --language en, or for a run --set data.language=en."
    return note


def _tokenized(
    splits: Mapping[str, Pairs], java: bool, notes: list[str], update: Update
) -> tuple[dict[str, Pairs], str]:
    """The splits with each text as its tokens, and the tokenizer's name. A failure of Java is added to `notes`."""
    pairs = (pair for split in splits.values() for pair in split.values())
    texts = list(dict.fromkeys(text for caption, references in pairs for text in (caption, *references)))
    tokenized, tokenizer = _tokenize(texts, java, notes, update)
    tokens = dict(zip(texts, tokenized, strict=True))
    result: dict[str, Pairs] = {name: {} for name in splits}
    for name, split in splits.items():
        for video, (caption, references) in split.items():
            result[name][video] = tokens[caption], [tokens[text] for text in references]
    return result, tokenizer


def _tokenize(texts: list[str], java: bool, notes: list[str], update: Update) -> tuple[list[str], str]:
    """Each text's tokens joined by spaces, and the tokenizer's name. A failure of Java is added to `notes`."""
    if java:
        try:
            return ptb_tokenize(texts, update), PTB_TOKENIZER
        except JavaError as error:
            notes.append(f"The PTB tokenizer failed ({error}), so Reelcap's own was used.")
    name = CHARACTER_TOKENIZER if any(map(is_unspaced, texts)) else PYTHON_TOKENIZER
    return list(map(scored_text, texts)), name


def _meteor_by_split(splits: Mapping[str, Pairs], notes: list[str], update: Update) -> dict[str, list[list[float]]]:
    """METEOR's counts for each video of each split. If Java fails there are none, and `notes` gains the reason."""
    try:
        counts = iter(meteor_counts([pair for split in splits.values() for pair in split.values()], update))
    except JavaError as error:
        notes.append(f"No METEOR, since its Java program failed ({error}). It needs about 1 GB of free memory.")
        return {}
    return {name: [next(counts) for _ in split] for name, split in splits.items()}


def _score_tokens(pairs: Pairs, meteor: list[list[float]], tokenizer: str, notes: list[str], update: Update) -> Scores:
    """The scores of one tokenised split. `meteor` has each video's counts, or is empty to leave METEOR out."""
    captions = [caption for caption, _ in pairs.values()]
    references = [texts for _, texts in pairs.values()]
    if not any(map(any, references)):
        raise InputError("The references hold no words, only punctuation, so nothing can be scored.")
    update(0, 2, "BLEU and CIDEr")
    index = GramIndex.of(references)
    bleu = index.bleu_counts(captions, range(len(pairs)))
    cider = index.cider(captions, range(len(pairs))).tolist()
    update(1, 2, "ROUGE-L")
    rouge = [Rouge(texts)(caption) for caption, texts in pairs.values()]

    fractions = dict(zip(BLEU_NAMES, bleu_scores(_pooled(bleu)), strict=True))
    if meteor:
        fractions["METEOR"] = meteor_score(_pooled(meteor))
    fractions |= {"ROUGE-L": fmean(rouge), "CIDEr": fmean(cider)}
    per_video: dict[str, dict[str, Any]] = {}
    for row, video in enumerate(pairs):
        per_video[video] = {"CIDEr": 100 * cider[row], "ROUGE-L": 100 * rouge[row], "BLEU": bleu[row]}
        if meteor:
            per_video[video]["METEOR"] = meteor[row]
    if len(pairs) < FEW_VIDEOS:
        notes = [*notes, f"{TOO_FEW} ({len(pairs)}), and is always 0 on one."]
    return Scores({name: 100 * float(value) for name, value in fractions.items()}, tokenizer, list(notes), per_video)


def _pooled(counts: Sequence[Sequence[float]]) -> list[float]:
    """Each count, summed over the videos."""
    return [sum(column) for column in zip(*counts, strict=True)]
