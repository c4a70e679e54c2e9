"""BLEU from its counts, which add up over captions, with pycocoevalcap's constants."""

import math
from collections.abc import Sequence

ORDERS = 4
BLEU_NAMES = [f"BLEU-{order}" for order in range(1, ORDERS + 1)]


def bleu_scores(counts: Sequence[float]) -> list[float]:
    """BLEU-1 to 4 as fractions.

    `counts` are the clipped matches of each order, the caption's n-grams of each, its length, and the reference's.
    """
    matches = counts[:ORDERS]
    candidates = counts[ORDERS:-2]
    length, reference_length = counts[-2:]
    ratio = (length + 1e-15) / (reference_length + 1e-9)
    brevity = math.exp(1 - 1 / ratio) if ratio < 1 else 1.0
    scores = []
    product = 1.0
    for order in range(ORDERS):
        product *= (matches[order] + 1e-15) / (candidates[order] + 1e-9)
        scores.append(brevity * product ** (1 / (order + 1)))
    return scores
