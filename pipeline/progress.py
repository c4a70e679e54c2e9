"""How long work tells whoever watches it how far it is."""

from collections.abc import Callable

Update = Callable[[int, int, str], None]
"""Told what is done, the total, and a few words on how it is going."""


def unshown(done: int, total: int, detail: str) -> None:
    """Nobody watches."""
