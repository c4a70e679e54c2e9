"""TDAM's spec. It imports the network only to build one, so that a cached run needs no torch."""

from typing import TYPE_CHECKING

from reelcap.models.configs import Blueprint
from reelcap.models.spec import CaptionerSpec
from reelcap.models.tdam.config import TdamConfig

if TYPE_CHECKING:
    from reelcap.models.captioner import Captioner


def _build(config: TdamConfig, blueprint: Blueprint) -> "Captioner":
    from reelcap.models.tdam.network import Tdam

    return Tdam(config, blueprint)


SPEC = CaptionerSpec(name="tdam", settings=TdamConfig, build=_build)
