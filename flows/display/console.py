"""Where notices and progress go: standard error, since standard output belongs to the caller."""

import logging
from functools import cache
from typing import Any

from rich.console import Console
from rich.text import Text

from reelcap.data.errors import printable
from reelcap.pipeline.log import log


class PlainConsole(Console):
    """A console on which a caption or a file's name stays text, even if it is "[red]" or holds a terminal's escapes."""

    def __init__(self, stderr: bool = False) -> None:
        super().__init__(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=stderr)

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(printable(text), **options)


notices = PlainConsole(stderr=True)


class _Notices(logging.Handler):
    """Prints the pipeline's notices, with warnings in yellow."""

    def emit(self, record: logging.LogRecord) -> None:
        notices.print(record.getMessage(), style="yellow" if record.levelno >= logging.WARNING else None)


@cache
def show_notices() -> None:
    """From now on, print all that the pipeline logs. Without this, Python prints only its warnings."""
    log.addHandler(_Notices())
    log.setLevel(logging.INFO)
    log.propagate = False  # or Prefect's own handler would print it again
