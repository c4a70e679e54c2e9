"""The kinds of video that an earlier release read in another way. A video's kinds join its key in the cache.

When a change to the decoder gives some videos other frames, sound, times or lengths, add a line to `KINDS` that is
true of those videos alone, or to `SOUND_KINDS` if only their sound changes. To read a listed kind in yet another way,
or to change its test, raise its number. Never remove a line, since its videos would get their stale results back.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from reelcap.data.ids import counted_note

if TYPE_CHECKING:
    from av.video.stream import VideoStream

    from reelcap.data.video.scan import Scan

# Two of FFmpeg's field orders. The others are those of interlaced video.
_UNKNOWN_ORDER = 0
_PROGRESSIVE = 1


def _follows_a_still(scan: Scan, film: VideoStream) -> bool:
    """Whether a track that is not cover art comes before the film. It used to be read, even if it was a still."""
    earlier = (track for track in film.container.streams.video if track.index < film.index)
    return any(not track.disposition & track.disposition.attached_pic for track in earlier)


def _has_a_richer_twin(scan: Scan, film: VideoStream) -> bool:
    """Whether a small film has another track of its length with more bits, which decord used to take for it."""
    codec = film.codec_context
    form = film.container.format.name.split(",")[0], codec.name, codec.pix_fmt
    return (
        form in {("mov", "h264", "yuv420p"), ("avi", "h264", "yuv420p"), ("avi", "mpeg4", "yuv420p")}
        and codec.width * codec.height <= 854 * 480
        and any(
            track.frames == film.frames
            and track.codec_context
            and (track.codec_context.bit_rate or 0) > (codec.bit_rate or 0)
            for track in film.container.streams.video
        )
    )


def _is_interlaced(scan: Scan, film: VideoStream) -> bool:
    """Whether the film is interlaced, by its header or else its first frame.

    DV and MPEG-4 say so only in their frames, and Matroska's header may be wrong.
    """
    import av

    field_order = film.codec_context.field_order
    if field_order not in (_UNKNOWN_ORDER, _PROGRESSIVE):
        return True
    if field_order == _PROGRESSIVE and scan.container != "matroska":
        return False
    with suppress(av.FFmpegError, StopIteration), scan.open() as again:
        return next(again.decode(again.streams.video[scan.tracks.film])).interlaced_frame
    return False


def _is_mixed_down(scan: Scan, tick: Callable[[], None]) -> bool:
    from reelcap.data.video.sound import needs_downmix

    return needs_downmix(scan, tick)


KINDS: dict[str, Callable[[Scan, VideoStream], bool]] = {
    "follows a still 1": _follows_a_still,
    "has a richer twin 1": _has_a_richer_twin,
    "has a later default track 1": lambda scan, film: not scan.tracks.are_the_first,
    "has wide colours 1": lambda scan, film: bool(scan.look.wide_colours),
    "has another matrix 1": lambda scan, film: bool(scan.look.matrix),
    "is interlaced 1": _is_interlaced,
    "is cropped 1": lambda scan, film: bool(scan.look.crop),
    "is transparent 1": lambda scan, film: scan.look.transparent,
    "starts late 1": lambda scan, film: scan.start_seconds > 0,
    "has a clock that jumps 1": lambda scan, film: bool(scan.shifts),
    "is cut off 1": lambda scan, film: bool(scan.usable_bytes),
}
"""Each test is given a scan, of only the first frames unless the clock may jump, and the film's stream in the open
file. It runs on every video, so it should read little. A change to the reading of all videos is a kind that is true."""

SOUND_KINDS: dict[str, Callable[[Scan, Callable[[], None]], bool]] = {"is mixed down 1": _is_mixed_down}
"""The kinds whose pictures are read as ever, so that captions which were made without the sound stay."""

_WORTH_A_NOTE = {
    "is cut off 1": "Recordings that were cut off, read as far as they go",
    "has a clock that jumps 1": "Recordings whose clock jumps, read as one unbroken film",
}


def video_kinds(path: Path, tick: Callable[[], None] = lambda: None) -> tuple[str, ...]:
    """The names of the `KINDS` and `SOUND_KINDS` that a video is of."""
    from reelcap.data.video.scan import scanned  # not above, since only the decoding processes need PyAV

    with scanned(path, tick, briefly=True) as (scan, film):
        kinds = [name for name, fits in KINDS.items() if fits(scan, film)]
    kinds += [name for name, fits in SOUND_KINDS.items() if fits(scan, tick)]
    return tuple(kinds)


def notes_on_kinds(kinds_by_video: Mapping[str, Collection[str]]) -> list[str]:
    """A note for each kind that users should know of, naming its videos."""
    notes = []
    for kind, what in _WORTH_A_NOTE.items():
        notes += counted_note(what, [video for video, kinds in kinds_by_video.items() if kind in kinds])
    return notes
