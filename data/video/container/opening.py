"""Opening a video's file, and nothing but that file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from data.video.faults import Unreadable

Tick = Callable[[], None]
"""Called for each packet or frame read, so that a watchdog can tell slow work from none."""

ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
"""PyAV 18 needs this for tags in Latin-1. PyAV 19 no longer has it."""


def open_video(path: Path, usable_bytes: int = 0) -> InputContainer:
    """With `usable_bytes`, as if the file ended there."""
    # An absolute path is never taken for a URL, and a file's content cannot name one either.
    name, protocols = str(path.absolute()), "file"
    if usable_bytes:
        name, protocols = f"subfile,,start,0,end,{usable_bytes},,:{name}", "file,subfile"
    try:
        return av.open(name, options={"protocol_whitelist": protocols}, **ANY_TAGS)
    except (PermissionError, FileNotFoundError):
        raise
    except av.FFmpegError as error:
        raise Unreadable("not a video (no known format matches its content)") from error
