"""SBAT's spec. It imports the network only to build one, so that a cached run needs no torch."""

from typing import TYPE_CHECKING

from reelcap.models.configs import Blueprint
from reelcap.models.sbat.config import SbatConfig
from reelcap.models.spec import CaptionerSpec

if TYPE_CHECKING:
    from reelcap.models.captioner import Captioner


def _build(config: SbatConfig, blueprint: Blueprint) -> "Captioner":
    from reelcap.models.sbat.network import Sbat

    return Sbat(config, blueprint)


SPEC = CaptionerSpec(name="sbat", settings=SbatConfig, build=_build)
