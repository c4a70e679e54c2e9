"""Whether a phase of training keeps its own weights, or goes back to the trained ones that it began with."""

from collections.abc import Sequence
from dataclasses import dataclass

_GOES_BACK = ", and the weights of "
"""Only the note of a phase that goes back has these words. A stored history says it in no other way."""


@dataclass(frozen=True)
class Verdict:
    goes_back: bool
    notes: list[str]


def judge_step2(before: float, after: float, keep: str) -> Verdict:
    """The verdict on step 2, from the validation CIDEr before and after it. `keep` is the setting `step2.keep`."""
    figures = _figures(before, after)
    if after > before:
        return Verdict(False, [f"Step 2 won against step 1, and its weights are kept: {figures}."])
    outcome = "tied" if after == before else "lost"
    if keep == "own":
        return Verdict(False, [f"Step 2 {outcome}, and its weights are kept all the same: {figures}."])
    return Verdict(True, [f"Step 2 {outcome}{_GOES_BACK}step 1 are kept: {figures}."])


def judge_fine_tuning(before: float, after: float, competes: bool) -> Verdict:
    """The verdict on a step 1 that began from trained weights, from the validation CIDEr before and after it.

    Only a start that `competes` can replace what was learnt.
    """
    figures = _figures(before, after)
    start = "the model that it began from"
    if after < before and competes:
        return Verdict(True, [f"Step 1 lost{_GOES_BACK}{start} are kept: {figures}."])
    if after < before:
        return Verdict(
            False, [f"Fine-tuning may have made the model worse: {figures}. Try a lower train.learning_rate."]
        )
    if competes:
        outcome = "tied with" if after == before else "won against"
        return Verdict(False, [f"Step 1 {outcome} {start}, and its weights are kept: {figures}."])
    return Verdict(False, [])


def went_back(phase: str, notes: Sequence[str]) -> bool:
    """Whether a model's notes say that "step 1" or "step 2" gave up its own weights."""
    return any(note.startswith(phase.capitalize()) and _GOES_BACK in note for note in notes)


def _figures(before: float, after: float) -> str:
    return f"greedy validation CIDEr was {before:.1f} before it, and {after:.1f} after"
