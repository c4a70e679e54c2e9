"""Final scores, through pycocoevalcap's tokenizer and scorers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pycocoevalcap.bleu.bleu_scorer import BleuScorer
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from data.datasets.check import FEW_VIDEOS
from data.errors import InputError
from data.text.words import tokenize
from pipeline.metrics.bleu import BLEU_NAMES
from pipeline.metrics.java import HOW_TO_GET_JAVA, JavaError, java_available
from pipeline.metrics.meteor import meteor_counts, meteor_score
from pipeline.metrics.ptb import ptb_tokenize

Predictions = Mapping[str, str]
ReferenceTexts = Mapping[str, Sequence[str]]
Pairs = dict[str, tuple[str, list[str]]]  # by video: its caption and its references

PTB_TOKENIZER, PYTHON_TOKENIZER = "Stanford PTB 3.4.1", "Reelcap (Python)"


@dataclass(frozen=True)
class Scores:
    values: dict[str, float]  # times 100; METEOR is absent without Java
    tokenizer: str
    notes: list[str] = field(default_factory=list)
    # By video: "CIDEr" and "ROUGE-L" times 100, and the counts under "BLEU" and "METEOR" that add up to those scores.
    per_video: dict[str, dict[str, Any]] = field(default_factory=dict)


def score(predictions: Predictions, references: ReferenceTexts, meteor: bool = True, java: bool = True) -> Scores:
    """Score every prediction. References of other videos play no part, not even in CIDEr's word weights."""
    return score_splits({"": (predictions, references)}, meteor, java)[""]


def score_splits(
    splits: Mapping[str, tuple[Predictions, ReferenceTexts]], meteor: bool = True, java: bool = True
) -> dict[str, Scores]:
    """Score each split by itself, starting each Java program once for all: METEOR takes seconds to load."""
    raw = {name: _pair_up(*split) for name, split in splits.items()}
    texts = [text for pairs in raw.values() for caption, theirs in pairs.values() for text in (caption, *theirs)]
    notes = []
    if java and not java_available():
        java = False
        notes.append(f"No METEOR, since Java is missing or does not run: {HOW_TO_GET_JAVA} and score again.")
    tokenised, tokenizer = _tokenize(texts, java, notes)
    stream = iter(tokenised)
    paired = {
        name: {video: (next(stream), [next(stream) for _ in theirs]) for video, (_, theirs) in pairs.items()}
        for name, pairs in raw.items()
    }
    counts: dict[str, list[list[float]]] = {name: [] for name in paired}
    if java and meteor:
        try:
            rows = iter(meteor_counts([pair for pairs in paired.values() for pair in pairs.values()]))
            counts = {name: [next(rows) for _ in pairs] for name, pairs in paired.items()}
        except JavaError as error:
            notes.append(f"No METEOR, since its Java program failed ({error}). It needs about 1 GB of free memory.")
    return {name: _score_tokens(pairs, counts[name], tokenizer, notes) for name, pairs in paired.items()}


def _pair_up(predictions: Predictions, references: ReferenceTexts) -> Pairs:
    if not predictions:
        raise InputError("There are no predictions to score.")
    if unknown := next((video for video in predictions if not references.get(video)), None):
        raise InputError(f"The video {unknown} has a prediction and no references.")
    return {video: (caption, list(references[video])) for video, caption in predictions.items()}


def _tokenize(texts: list[str], java: bool, notes: list[str]) -> tuple[list[str], str]:
    ours = [" ".join(tokenize(text)) for text in texts]
    if not java:
        return ours, PYTHON_TOKENIZER
    try:
        theirs = ptb_tokenize(texts)
    except JavaError as error:
        notes.append(f"The PTB tokenizer failed ({error}), so Reelcap's own was used.")
        return ours, PYTHON_TOKENIZER
    if _foreign_letters(theirs) < _foreign_letters(ours) - 0.01 * sum(map(len, ours)):
        notes.append("The PTB tokenizer drops letters of this script, so Reelcap's own was used.")
        return ours, PYTHON_TOKENIZER
    return theirs, PTB_TOKENIZER


def _foreign_letters(texts: list[str]) -> int:
    return sum(len(text) - len(text.encode("ascii", "ignore")) for text in texts)


def _score_tokens(pairs: Pairs, meteor: list[list[float]], tokenizer: str, notes: list[str]) -> Scores:
    guesses = {video: [caption] for video, (caption, _) in pairs.items()}
    truths = {video: references for video, (_, references) in pairs.items()}
    if not any(map(any, truths.values())):
        raise InputError("The references hold no words, only punctuation, so nothing can be scored.")
    bleu_scorer = BleuScorer(n=4)
    for pair in pairs.values():
        bleu_scorer += pair
    bleu, _ = bleu_scorer.compute_score(option="closest")
    rouge, each_rouge = Rouge().compute_score(truths, guesses)
    cider, each_cider = Cider().compute_score(truths, guesses)

    values = dict(zip(BLEU_NAMES, bleu, strict=True))
    if meteor:
        values["METEOR"] = meteor_score([sum(column) for column in zip(*meteor, strict=True)])
    values |= {"ROUGE-L": rouge, "CIDEr": cider}
    per_video = {
        video: {"CIDEr": 100 * float(each_cider[at]), "ROUGE-L": 100 * float(each_rouge[at])}
        | {"BLEU": _bleu_counts(bleu_scorer.ctest[at])}
        | ({"METEOR": meteor[at]} if meteor else {})
        for at, video in enumerate(pairs)
    }
    if len(pairs) < FEW_VIDEOS:
        notes = [*notes, f"CIDEr means little on too few videos ({len(pairs)}), and is always 0 on one."]
    return Scores({name: 100 * float(value) for name, value in values.items()}, tokenizer, list(notes), per_video)


def _bleu_counts(cooked: Mapping[str, Any]) -> list[int]:
    length = cooked["testlen"]
    closest = min(cooked["reflen"], key=lambda theirs: (abs(theirs - length), theirs))
    return [*cooked["correct"], *cooked["guess"], length, closest]
