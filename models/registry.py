"""Captioners by name. Each name is also a table of the settings. Plug-ins add theirs to `CAPTIONERS`."""

from models.sbat.spec import SPEC as SBAT
from models.tdam.spec import SPEC as TDAM

BUILT_IN = (SBAT, TDAM)
"""The first is the default."""
CAPTIONERS = {spec.name: spec for spec in BUILT_IN}
