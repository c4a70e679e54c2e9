"""The crop that an MP4, QuickTime or Matroska file asks of a player."""

import re
from typing import NamedTuple

import av
from av.video.stream import VideoStream


class Crop(NamedTuple):
    left: int
    right: int
    top: int
    bottom: int


def container_crop(film: VideoStream) -> Crop | None:
    """The crop that the container asks for, or None. PyAV lacks it, so it is read from FFmpeg's account."""
    level = av.logging.get_level()
    av.logging.set_level(av.logging.INFO)
    try:
        account = film.container.dumps_format()  # type: ignore[attr-defined]
    finally:
        av.logging.set_level(level)
    match = re.search(rf"(?m)^ +Stream #0:{film.index}\D(?:.*\n(?! +Stream #))*? +Frame Cropping: (.*)", account)
    if not match:
        return None
    crop = Crop(*map(int, match[1].split("/")))
    codec = film.codec_context
    leaves_a_picture = crop.left + crop.right < codec.width and crop.top + crop.bottom < codec.height
    return crop if any(crop) and leaves_a_picture else None
