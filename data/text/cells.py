"""Text in a spreadsheet's cell, where whatever begins with =, +, - or @ would be run as a formula."""

import re

_RISKY = re.compile(r"'*\s*[=+\-@]")


def guarded(text: str) -> str:
    """With an apostrophe before it if need be."""
    return f"'{text}" if _RISKY.match(text) else text


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _RISKY.match(cell) else cell
