"""Opening a video's file, and nothing but that file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from reelcap.data.video.faults import Unreadable

Tick = Callable[[], None]
"""Called for each packet or frame read, so that a watchdog can tell slow work from none."""

ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
"""PyAV 18 needs this for tags in Latin-1. PyAV 19 no longer has it."""
_LONG_PROBE = {"analyzeduration": "600M", "probesize": "200M"}  # in microseconds and in bytes


def open_video(path: Path, usable_bytes: int = 0) -> InputContainer:
    """Open a video with PyAV. With `usable_bytes`, it is opened as if the file ended there."""
    # An absolute path is never taken for a URL, and a file's content cannot name one either.
    name = str(path.absolute())
    protocols = "file"
    if usable_bytes:
        name = f"subfile,,start,0,end,{usable_bytes},,:{name}"
        protocols = "file,subfile"
    try:
        container = av.open(name, options={"protocol_whitelist": protocols}, **ANY_TAGS)
        films = [stream.codec_context for stream in container.streams.video if stream.codec_context]
        if not films or any(film.format for film in films):
            return container
        container.close()  # FFmpeg has seen only the sound that comes before the first picture
        return av.open(name, options={"protocol_whitelist": protocols, **_LONG_PROBE}, **ANY_TAGS)
    except (PermissionError, FileNotFoundError):
        raise
    except av.FFmpegError as error:
        raise Unreadable("not a video (no known format matches its content)") from error
