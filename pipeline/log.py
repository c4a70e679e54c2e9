"""How the pipeline tells the user something while it works: INFO for what is routine, WARNING for the rest.

Commands and flows show both, from worker processes too.
"""

import logging

log = logging.getLogger("reelcap")
