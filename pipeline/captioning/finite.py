"""A search by a model whose numbers have overflowed finds no caption."""

from data.errors import InputError
from models.search import Hypothesis


def found_some(beams: list[list[Hypothesis]]) -> list[list[Hypothesis]]:
    if not all(beams):
        raise InputError("The model's scores are not finite, since its training diverged. Lower the learning rate.")
    return beams
