"""Captioners by name. Each name is also a table of the settings, which holds that model's config."""

from collections.abc import Callable
from typing import Any

from models.captioner import Captioner
from models.configs import InputConfig, Sizes
from models.sbat.network import Sbat
from models.tdam.network import Tdam

CAPTIONERS: dict[str, Callable[[Any, InputConfig, Sizes], Captioner]] = {
    "sbat": Sbat,
    "tdam": Tdam,
}
