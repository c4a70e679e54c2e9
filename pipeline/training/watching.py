"""What training tells whoever watches it. No torch here, so that a cached run can import it."""

from collections.abc import Callable

Epoch = dict[str, float]
"""What one epoch measured: epoch, loss, val_cider, learning_rate, and the objective's own figures."""

OnUpdate = Callable[[int, int, list[Epoch]], None]
"""Told, after each update of the weights, the updates done, the updates planned and the finished epochs."""


def unwatched(done: int, total: int, history: list[Epoch]) -> None:
    """No progress is shown."""
