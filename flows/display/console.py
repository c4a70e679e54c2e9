"""Where notices and progress go: standard error, since standard output belongs to the caller."""

from rich.console import Console

# Markup is off so that a caption or file name such as "[red]" stays text.
notices = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)
