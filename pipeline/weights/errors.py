"""The errors of finding, downloading and loading weights, as the user is shown them."""

from collections.abc import Iterator
from contextlib import contextmanager

from reelcap.data.errors import InputError
from reelcap.extractors.spec import ExtractorError
from reelcap.models.spec import PretrainedError


class DownloadError(InputError):
    """A file that cannot be had on this machine, and perhaps can on another."""

    def __init__(self, message: str, cause: str = "", remedy: str = "") -> None:
        super().__init__(message)
        self.cause = cause
        self.remedy = remedy


@contextmanager
def as_input_errors() -> Iterator[None]:
    """A block in which an extractor's or a captioner's refusal of its files is raised as bad input."""
    try:
        yield
    except (ExtractorError, PretrainedError) as error:
        raise InputError(str(error)) from error


def first_line(error: Exception) -> str:
    """The start of a library's error, short enough to stand in brackets in one of ours."""
    line = str(error).strip().partition("\n")[0]
    return line[:300].rstrip(".") or type(error).__name__
