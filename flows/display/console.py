"""Where notices and progress go: standard error, since standard output belongs to the caller."""

import logging
from functools import cache

from rich.console import Console

from pipeline.log import log

# Markup is off so that a caption or file name such as "[red]" stays text.
notices = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notices.print(record.getMessage(), style="yellow" if record.levelno >= logging.WARNING else None)


@cache
def show_notices() -> None:
    """From now on, print all that the pipeline logs. Without this, Python prints only its warnings."""
    log.addHandler(_Notices())
    log.setLevel(logging.INFO)
    log.propagate = False  # or Prefect's own handler would print it again
