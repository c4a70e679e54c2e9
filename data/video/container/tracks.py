"""The picture and sound tracks that a player takes."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from av.container import InputContainer
from av.stream import Disposition, Stream

from reelcap.data.video.container.opening import Tick
from reelcap.data.video.faults import Unreadable

_NOT_VIDEOS = {"tty", "hls", "dash", "concat"}  # text that FFmpeg would draw, and lists of other files
_ALTERNATIVE = Disposition.dub | Disposition.comment | Disposition.visual_impaired | Disposition.hearing_impaired


@dataclass(frozen=True)
class Tracks:
    film: int
    """The film's position among the video streams."""
    sounds: tuple[int, ...]
    """The positions of the audio streams that are heard together. Empty if there is none that FFmpeg decodes."""
    are_the_first: bool
    """Whether no track that could be played comes before either."""


def choose_tracks(container: InputContainer, reopen: Callable[[], InputContainer], tick: Tick) -> Tracks:
    """The film and the sound to play: of each kind, the first that is marked as the default, or else the first."""
    films = _films(container, reopen, tick)
    film = _default(container.streams.video, films)
    sounds = [track for track, stream in enumerate(container.streams.audio) if stream.codec_context]
    if not sounds:
        return Tracks(film, (), are_the_first=film == films[0])
    sound = _default(container.streams.audio, sounds)
    together = [sound]
    if sound == sounds[0]:  # a later default is somebody's choice among alternatives
        together += [track for track in sounds[1:] if _are_channels(container, sound, track)]
    return Tracks(film, tuple(together), are_the_first=film == films[0] and sound == sounds[0])


def _are_channels(container: InputContainer, first_track: int, other_track: int) -> bool:
    """Whether two audio streams are channels of one sound, as cameras and editors write them, and no alternatives."""
    first = container.streams.audio[first_track]
    other = container.streams.audio[other_track]
    if first.channels != 1 or other.channels != 1 or other.disposition & _ALTERNATIVE:
        return False
    is_quicktime = container.metadata.get("major_brand", "").strip() == "qt"
    is_for_editing = is_quicktime or container.format.name == "mxf" or first.codec_context.name.startswith("pcm_")
    return is_for_editing and first.language == other.language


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
