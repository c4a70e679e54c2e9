"""The kinds of video that an earlier release read in another way. A video's kinds join its key in the cache.

When a change to the decoder gives some videos other frames, sound, times or lengths, add a line to `KINDS` that is
true of those videos alone. To read a listed kind in yet another way, or to change its test, raise its number.
Never remove a line, since its videos would get their stale results back.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from av.video.stream import VideoStream


def _follows_a_still(film: VideoStream) -> bool:
    """The first track that is not cover art used to be read, even if it was a still picture."""
    earlier = (track for track in film.container.streams.video if track.index < film.index)
    return any(not track.disposition & track.disposition.attached_pic for track in earlier)


def _has_a_richer_twin(film: VideoStream) -> bool:
    """decord used to be given small files of several tracks, and took one as long as the film that had more bits."""
    form = film.container.format.name.split(",")[0], film.codec_context.name, film.codec_context.pix_fmt
    return (
        form in {("mov", "h264", "yuv420p"), ("avi", "h264", "yuv420p"), ("avi", "mpeg4", "yuv420p")}
        and film.width * film.height <= 854 * 480
        and any(
            track.frames == film.frames and track.codec_context and (track.bit_rate or 0) > (film.bit_rate or 0)
            for track in film.container.streams.video
        )
    )


KINDS: dict[str, Callable[[VideoStream], bool]] = {
    "follows a still 1": _follows_a_still,
    "has a richer twin 1": _has_a_richer_twin,
}
"""Each test is given the film's stream in the open file, in a decoding process. It runs on every video, so it should
look at the headers before it reads any packet. A change to the reading of all videos is a kind whose test is true."""
