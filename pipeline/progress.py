"""How long work tells whoever watches it how far it is."""

from collections.abc import Callable

Update = Callable[[int, int, str], None]
"""A function that is told what is done, the total, and a few words on how it is going."""


def unshown(done: int, total: int, detail: str) -> None:
    """The `Update` that shows nothing."""


Epoch = dict[str, float]
"""What one epoch measured: epoch, loss, val_loss, val_cider, learning_rate, and the objective's own figures."""

OnUpdate = Callable[[int, int, list[Epoch]], None]
"""A function that is told, after each update of the weights, the updates done and planned, and the finished epochs."""


def unwatched(done: int, total: int, history: list[Epoch]) -> None:
    """The `OnUpdate` that shows nothing."""
