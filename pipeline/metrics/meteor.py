"""METEOR 1.5. pycocoevalcap's jar aligns the words; its counts add up over captions, so any subset can be scored."""

from collections.abc import Sequence

from reelcap.pipeline.metrics.java import filter_lines
from reelcap.pipeline.progress import Update, unshown

_ARGUMENTS = ("-Xmx2G", "-jar", "meteor-1.5.jar", "-", "-", "-stdio", "-l", "en", "-norm")
# The jar's parameters for English. The weights are for exact, stem, synonym and paraphrase matches.
_ALPHA = 0.85
_BETA = 0.2
_GAMMA = 0.6
_DELTA = 0.75
_MATCH_WEIGHTS = (1.0, 0.6, 0.8, 0.6)
_CHUNKS = 20
"""The place of the number of chunks among the counts."""
_CAPTION = 0
_REFERENCE = 1


def meteor_counts(items: Sequence[tuple[str, Sequence[str]]], update: Update = unshown) -> list[list[float]]:
    """The 23 counts of each tokenised caption against the best of its references.

    They are: words and function words (2 + 2, caption before reference), matched content and function words for
    each kind of match (4 x 4), chunks, and matched words (2).
    """
    lines = [
        " ||| ".join(["SCORE", *(text.replace("|||", "") for text in (*references, caption))])
        for caption, references in items
    ]
    answers = filter_lines("meteor", _ARGUMENTS, lines, 600 + len(lines), update)
    counts = [[float(number) for number in answer.split()] for answer in answers]
    for row in counts:
        if row[_CHUNKS] == 1 and row[-2:] == row[:2]:  # a whole match in one piece is not fragmented at all
            row[_CHUNKS] = 0.0
    return counts


def meteor_score(counts: Sequence[float]) -> float:
    """METEOR as a fraction, from one caption's counts or from their sum over a corpus."""
    if not counts[-1]:
        return 0.0
    precision = _matched_share(counts, _CAPTION)
    recall = _matched_share(counts, _REFERENCE)
    mean = precision * recall / (_ALPHA * precision + (1 - _ALPHA) * recall)
    fragmentation = counts[_CHUNKS] / ((counts[-2] + counts[-1]) / 2)
    return mean * (1 - _GAMMA * fragmentation**_BETA)


def _matched_share(counts: Sequence[float], side: int) -> float:
    """The weighted share of the caption's or the reference's words that were matched."""
    words = counts[side]
    function_words = counts[2 + side]
    matched = sum(
        weight * (_DELTA * counts[4 + 4 * kind + side] + (1 - _DELTA) * counts[6 + 4 * kind + side])
        for kind, weight in enumerate(_MATCH_WEIGHTS)
    )
    return matched / (_DELTA * (words - function_words) + (1 - _DELTA) * function_words)
