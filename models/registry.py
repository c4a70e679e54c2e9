"""Captioners by name. Each name is also a table of the settings. Plug-ins add theirs."""

from reelcap.models.sbat.spec import SPEC as SBAT
from reelcap.models.smolvlm.spec import SPEC as SMOLVLM
from reelcap.models.tdam.spec import SPEC as TDAM

BUILT_IN = (SBAT, TDAM, SMOLVLM)
"""The first is the default."""
ALWAYS_LISTED = (SBAT.name, TDAM.name)
"""Every run's settings hold these tables, as version 1 of the run marker did, whichever model it has."""
CAPTIONERS = {spec.name: spec for spec in BUILT_IN}
