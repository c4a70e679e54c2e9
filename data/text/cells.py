"""Text in a spreadsheet's cell, where whatever begins with =, +, - or @ would be run as a formula."""

import re

_RISKY = re.compile(r"'*\s*[=+\-@]")


def guarded(text: str) -> str:
    """`text` with an apostrophe before it, if a spreadsheet would run it as a formula."""
    return f"'{text}" if _RISKY.match(text) else text


def unguarded(cell: str) -> str:
    """A cell without the apostrophe that `guarded` put before it."""
    return cell[1:] if cell.startswith("'") and _RISKY.match(cell) else cell
