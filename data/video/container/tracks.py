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
    """The film's position among the video streams."""
    sound: int | None
    """The sound's position among the audio streams. None if there is none that FFmpeg decodes."""
    are_the_first: bool
    """Whether no track that could be played comes before either."""


def choose_tracks(container: InputContainer, reopen: Callable[[], InputContainer], tick: Tick) -> Tracks:
    """The film and the sound to play: of each kind, the first that is marked as the default, or else the first."""
    films = _films(container, reopen, tick)
    film = _default(container.streams.video, films)
    sounds = [track for track, stream in enumerate(container.streams.audio) if stream.codec_context]
    sound = _default(container.streams.audio, sounds) if sounds else None
    return Tracks(film, sound, are_the_first=film == films[0] and (not sounds or sound == sounds[0]))


def _default(streams: Sequence[Stream], tracks: list[int]) -> int:
    """The first of `tracks` whose stream is marked as the default and can be decoded, or else the first."""
    for track in tracks:
        if streams[track].disposition & Disposition.default and streams[track].codec_context:
            return track
    return tracks[0]


def _films(container: InputContainer, reopen: Callable[[], InputContainer], tick: Tick) -> list[int]:
    """The positions of the video streams that are not cover art, nor a still picture or a few beside a film."""
    if container.format.name in _NOT_VIDEOS:
        raise Unreadable("not a video (it holds text or a playlist)")
    streams = container.streams.video
    tracks = [track for track, stream in enumerate(streams) if not stream.disposition & Disposition.attached_pic]
    if not tracks:
        raise Unreadable("no video stream (it holds only sound)" if container.streams.audio else "no video stream")
    if len(tracks) == 1:
        return tracks
    packets: Counter[int] = Counter()
    with reopen() as again:
        for packet in again.demux(video=tracks):
            tick()
            if packet.size:
                packets[packet.stream.index] += 1
    counts = {track: packets[streams[track].index] for track in tracks}
    most_in_stills = max(1, max(counts.values()) / 10)
    films = [track for track in tracks if counts[track] > most_in_stills]
    return films or tracks[:1]
