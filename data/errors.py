"""The one error that users are meant to see."""

from data.printable import printable


class InputError(Exception):
    """Something that the user gave cannot be used. The message says what, where and what to do."""

    def __str__(self) -> str:
        return printable(super().__str__())


FROM_A_PLUGIN = " If it comes from a plug-in, add --plugin FILE.py."
"""Ends a message about a name that Reelcap does not know."""
