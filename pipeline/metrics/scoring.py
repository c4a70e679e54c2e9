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
Pairs = dict[str, tuple[str, list[str]]]  # by video: its caption and its references

PTB_TOKENIZER, PYTHON_TOKENIZER = "Stanford PTB 3.4.1", "Reelcap (Python)"
CHARACTER_TOKENIZER = "Reelcap (Python), by characters in unspaced scripts"


@dataclass(frozen=True)
class Scores:
    values: dict[str, float]  # times 100; METEOR is absent without Java
    tokenizer: str
    notes: list[str] = field(default_factory=list)
    # By video: "CIDEr" and "ROUGE-L" times 100, and the counts under "BLEU" and "METEOR" that add up to those scores.
    per_video: dict[str, dict[str, Any]] = field(default_factory=dict)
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
    raw = {name: _pair_up(*split) for name, split in splits.items()}
    every = [pair for pairs in raw.values() for pair in pairs.values()]
    texts = list(dict.fromkeys(text for caption, theirs in every for text in (caption, *theirs)))
    truths = [text for _, theirs in every for text in theirs]
    notes = _other_script([caption for caption, _ in every], truths)
    guessed, language = not language, language or language_of(truths)
    if not is_english(language):
        java = False
        doubt = " That is a guess: if they are English, say so with --language en, or for a run --set data.language=en."
        notes.append(f"No METEOR, which knows only English: the references are in {language!r}.{doubt * guessed}")
    elif java and not java_available():
        java = False
        notes += [f"No METEOR, since Java is missing or does not run: {HOW_TO_GET_JAVA} and score again."] * meteor
    tokenised, tokenizer = _tokenize(texts, java, notes, update)
    tokens = dict(zip(texts, tokenised, strict=True))
    paired = {
        name: {
            video: (tokens[caption], [tokens[text] for text in theirs]) for video, (caption, theirs) in pairs.items()
        }
        for name, pairs in raw.items()
    }
    counts: dict[str, list[list[float]]] = {name: [] for name in paired}
    if java and meteor:
        try:
            rows = iter(meteor_counts([pair for pairs in paired.values() for pair in pairs.values()], update))
            counts = {name: [next(rows) for _ in pairs] for name, pairs in paired.items()}
        except JavaError as error:
            notes.append(f"No METEOR, since its Java program failed ({error}). It needs about 1 GB of free memory.")
    return {
        name: replace(_score_tokens(pairs, counts[name], tokenizer, notes, update), language=language)
        for name, pairs in paired.items()
    }


def said_once(notes: Iterable[str]) -> list[str]:
    """Without repeats. The dataset's check and each split's scores may all say that there are too few videos."""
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


def _other_script(predictions: list[str], references: list[str]) -> list[str]:
    ours, theirs = (script_shares(texts[:: 1 + len(texts) // 2000]) for texts in (predictions, references))
    if not ours or not theirs or sum(min(share, theirs.get(script, 0)) for script, share in ours.items()) > 0.5:
        return []
    return [
        f"The predictions are mostly in {next(iter(ours))} script and the references in {next(iter(theirs))}, so these "
        "scores mean little. Use references in the model's language."
    ]


def _tokenize(texts: list[str], java: bool, notes: list[str], update: Update) -> tuple[list[str], str]:
    if java:
        try:
            return ptb_tokenize(texts, update), PTB_TOKENIZER
        except JavaError as error:
            notes.append(f"The PTB tokenizer failed ({error}), so Reelcap's own was used.")
    name = CHARACTER_TOKENIZER if any(map(is_unspaced, texts)) else PYTHON_TOKENIZER
    return list(map(scored_text, texts)), name


def _score_tokens(pairs: Pairs, meteor: list[list[float]], tokenizer: str, notes: list[str], update: Update) -> Scores:
    guesses, truths = [caption for caption, _ in pairs.values()], [theirs for _, theirs in pairs.values()]
    if not any(map(any, truths)):
        raise InputError("The references hold no words, only punctuation, so nothing can be scored.")
    update(0, 2, "BLEU and CIDEr")
    index, rows = GramIndex.of(truths), range(len(pairs))
    bleu, cider = index.bleu_counts(guesses, rows), index.cider(guesses, rows).tolist()
    update(1, 2, "ROUGE-L")
    rouge = [Rouge(theirs)(caption) for caption, theirs in pairs.values()]

    values = dict(zip(BLEU_NAMES, bleu_scores([sum(column) for column in zip(*bleu, strict=True)]), strict=True))
    if meteor:
        values["METEOR"] = meteor_score([sum(column) for column in zip(*meteor, strict=True)])
    values |= {"ROUGE-L": fmean(rouge), "CIDEr": fmean(cider)}
    per_video = {
        video: {"CIDEr": 100 * cider[at], "ROUGE-L": 100 * rouge[at], "BLEU": bleu[at]}
        | ({"METEOR": meteor[at]} if meteor else {})
        for at, video in enumerate(pairs)
    }
    if len(pairs) < FEW_VIDEOS:
        notes = [*notes, f"{TOO_FEW} ({len(pairs)}), and is always 0 on one."]
    return Scores({name: 100 * float(value) for name, value in values.items()}, tokenizer, list(notes), per_video)
