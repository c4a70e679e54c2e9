"""The picture and sound tracks that a player takes."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from av.container import InputContainer
from av.stream import Disposition, Stream

from reelcap.data.video.container.opening import Tick
from reelcap.data.video.faults import Unreadable

_NOT_VIDEOS = {"tty", "hls", "dash", "concat"}  # text that FFmpeg would draw, and lists of other files


@dataclass(frozen=True)
class Tracks:
    film: int
    """Its position among the video streams."""
    sound: int | None
    """The same among the audio streams. None if there is none that FFmpeg decodes."""
    are_the_first: bool
    """Whether no track that could be played comes before either."""


def choose_tracks(container: InputContainer, reopen: Callable[[], InputContainer], tick: Tick) -> Tracks:
    """Of each kind, the first that is marked as the default, or else the first."""
    films = _films(container, reopen, tick)
    sounds = [at for at, stream in enumerate(container.streams.audio) if stream.codec_context]
    film, sound = _default(container.streams.video, films), _default(container.streams.audio, sounds)
    return Tracks(film or 0, sound, are_the_first=film == films[0] and sound in (None, *sounds[:1]))


def _default(streams: Sequence[Stream], tracks: list[int]) -> int | None:
    marked = (at for at in tracks if streams[at].disposition & Disposition.default and streams[at].codec_context)
    return next(marked, tracks[0] if tracks else None)


def _films(container: InputContainer, reopen: Callable[[], InputContainer], tick: Tick) -> list[int]:
    """The video streams that are not cover art, or a still picture or a few beside a film."""
    if container.format.name in _NOT_VIDEOS:
        raise Unreadable("not a video (it holds text or a playlist)")
    streams = container.streams.video
    tracks = [at for at, stream in enumerate(streams) if not stream.disposition & Disposition.attached_pic]
    if not tracks:
        raise Unreadable("no video stream (it holds only sound)" if container.streams.audio else "no video stream")
    if len(tracks) == 1:
        return tracks
    packets: Counter[int] = Counter()
    with reopen() as again:
        for packet in again.demux(video=tracks):
            tick()
            packets[packet.stream.index] += packet.size > 0
    counts = {track: packets[streams[track].index] for track in tracks}
    return [track for track in tracks if counts[track] > max(1, max(counts.values()) / 10)] or tracks[:1]
