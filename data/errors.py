"""The one error that users are meant to see."""


class InputError(Exception):
    """Something that the user gave cannot be used. The message says what, where and what to do."""


FROM_A_PLUGIN = " If it comes from a plug-in, add --plugin FILE.py."
"""Ends a message about a name that Reelcap does not know."""
