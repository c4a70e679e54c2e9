"""How the pipeline tells the user something while it works: INFO for what is routine, WARNING for the rest.

Commands and flows show both, from worker processes too.
"""

import logging

from reelcap.data.errors import printable

log = logging.getLogger("reelcap")


def _made_printable(record: logging.LogRecord) -> bool:
    """A filter that lets every record through, with its control characters escaped."""
    record.msg = printable(record.getMessage())
    record.args = ()
    return True


log.addFilter(_made_printable)
