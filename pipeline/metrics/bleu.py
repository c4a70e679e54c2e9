"""BLEU from its counts, which add up over captions, with pycocoevalcap's constants."""

import math
from collections.abc import Sequence

ORDERS = 4
BLEU_NAMES = [f"BLEU-{order}" for order in range(1, ORDERS + 1)]


def bleu_scores(counts: Sequence[float]) -> list[float]:
    """BLEU-1 to 4 as fractions. `counts`: 4 clipped matches, 4 candidates, caption length, reference length."""
    matches, candidates, (length, reference_length) = counts[:ORDERS], counts[ORDERS:-2], counts[-2:]
    ratio = (length + 1e-15) / (reference_length + 1e-9)
    brevity = math.exp(1 - 1 / ratio) if ratio < 1 else 1.0
    scores, product = [], 1.0
    for order in range(ORDERS):
        product *= (matches[order] + 1e-15) / (candidates[order] + 1e-9)
        scores.append(brevity * product ** (1 / (order + 1)))
    return scores
