"""How long work tells whoever watches it how far it is."""

from collections.abc import Callable

Update = Callable[[int, int, str], None]
"""Told what is done, the total, and a few words on how it is going."""


def unshown(done: int, total: int, detail: str) -> None:
    """Nobody watches."""


Epoch = dict[str, float]
"""What one epoch measured: epoch, loss, val_loss, val_cider, learning_rate, and the objective's own figures."""

OnUpdate = Callable[[int, int, list[Epoch]], None]
"""Told, after each update of the weights, the updates done, the updates planned and the finished epochs."""


def unwatched(done: int, total: int, history: list[Epoch]) -> None:
    """No progress is shown."""
