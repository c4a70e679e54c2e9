"""The one error that users are meant to see, and how their text is made safe to print."""

import re

from reelcap.data.mirrors import with_addresses

# Control characters but for tab and newline, the marks that reverse a line, and the bytes of a name that is not UTF-8.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` as a user should see it: with addresses in place of their local copies, and nothing to upset a terminal.

    A character that could do that is written as its escape, such as `\\x1b`.
    """
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), with_addresses(text))


class InputError(Exception):
    """Something that the user gave cannot be used. The message says what, where and what to do."""

    def __str__(self) -> str:
        return printable(super().__str__())


FROM_A_PLUGIN = " If it comes from a plug-in, add --plugin FILE.py."
"""Ends a message about a name that Reelcap does not know."""
