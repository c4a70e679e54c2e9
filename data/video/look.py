"""What a player does to a decoded frame before it shows it, done by FFmpeg's filters."""

from dataclasses import dataclass
from functools import lru_cache

import av
import numpy as np
from av.filter import Graph
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from reelcap.data.video.container.crop import Crop, container_crop
from reelcap.data.video.faults import Unreadable

# The numbers of ITU-T H.273, for matrices, primaries and transfer functions.
BT709 = 1
UNSPECIFIED = 2
YCGCO = 8
BT2020 = 9
BT2020_CONSTANT = 10
P3 = (11, 12)
ICTCP = 14
PQ = 16
HLG = 18

_FIRST_FIELDS = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}
"""Which field comes first, top or bottom, by FFmpeg's number for a field order."""
_WITHOUT_FIELD_MARKS = {"mjpeg", "utvideo", "huffyuv", "ffvhuff", "rawvideo", "v210", "vp8", "vp9"}
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
"""Decoders that keep WebM's transparency, by the name of FFmpeg's own, which pass over it."""
_FROM_YCGCO = (
    "scale=ceil(iw/2)*2:ceil(ih/2)*2",
    "format=yuv444p12",
    "colorspace=all=bt709:iall=bt709:ispace=ycgco",
)
_OVER_BLACK = ("format=gbrap", "premultiply=inplace=1", "scale", "format=rgb24")
_TO_BT709 = ("scale=out_transfer=bt709:out_primaries=bt709:intent=relative_colorimetric", "format=rgb24")


@dataclass(frozen=True)
class Look:
    """What the headers ask for. Most videos have the defaults."""

    crop: Crop | None = None
    transparent: bool = False
    matrix: int | None = None
    """The matrix from YUV to RGB, where the scaler would take another or none."""
    wide_colours: tuple[int, int] | None = None
    """The primaries and the transfer function, if the picture is in HDR or has BT.2020's colours."""
    first_field: str = ""
    """`tff` or `bff` for an interlaced video whose frames do not say so themselves, as most codecs' do."""


def decoder_name(film: VideoStream) -> str:
    """The decoder to use for the film: FFmpeg's usual one, unless that would lose its transparency."""
    usual = film.codec_context.name
    has_alpha = any(tag.lower() == "alpha_mode" and value == "1" for tag, value in film.metadata.items())
    return _ALPHA_DECODERS.get(usual, usual) if has_alpha else usual


def look_of(film: VideoStream) -> Look:
    """What the film's headers ask a player to do to its frames."""
    codec = film.codec_context
    if codec.colorspace == ICTCP:
        raise Unreadable("its colours are in ICtCp, which FFmpeg's scaler cannot read. Convert it to HDR10")
    return Look(
        crop=container_crop(film),
        transparent=_has_alpha(codec) or decoder_name(film) != codec.name,
        matrix=_matrix(codec),
        wide_colours=_wide_colours(codec),
        first_field=_FIRST_FIELDS.get(codec.field_order, "") if codec.name in _WITHOUT_FIELD_MARKS else "",
    )


def _has_alpha(codec: VideoCodecContext) -> bool:
    """Whether the pixel format can hold transparency, in a component of its own or in a PNG's palette."""
    if not codec.format:
        return False
    return any(part.is_alpha for part in codec.format.components) or (codec.format.has_palette and "png" in codec.name)


def _wide_colours(codec: VideoCodecContext) -> tuple[int, int] | None:
    """The primaries and the transfer function of a picture that is in HDR or has BT.2020's colours; else None."""
    if codec.color_trc in (PQ, HLG):
        primaries = codec.color_primaries if codec.color_primaries in (BT709, *P3) else BT2020
        return primaries, codec.color_trc
    if codec.color_primaries == BT2020:
        return BT2020, BT709
    return None


def _matrix(codec: VideoCodecContext) -> int | None:
    """The matrix from YUV to RGB that a player takes, or None where the scaler takes the right one by itself."""
    is_yuv = codec.format and not codec.format.is_rgb and len(codec.format.components) >= 3
    if not is_yuv or codec.name == "vp8":  # VP8 has only BT.601
        return None
    if codec.colorspace != UNSPECIFIED:
        return {BT2020_CONSTANT: BT2020, YCGCO: YCGCO}.get(codec.colorspace)
    if _wide_colours(codec):
        return BT2020
    is_hd = codec.height >= 720 or codec.width >= 1280
    return BT709 if is_hd else None


def as_shown(frame: av.VideoFrame, look: Look) -> av.VideoFrame:
    """The frame deinterlaced, cropped and laid over black, in a matrix that the scaler knows.

    Each frame is deinterlaced by itself, so that it is the same whichever others are read.
    """
    chain = []
    if frame.interlaced_frame or look.first_field:
        chain.append(f"yadif=parity={look.first_field or 'auto'}")
    if look.matrix == YCGCO:
        frame.colorspace = BT709
        chain += _FROM_YCGCO
    elif look.matrix:
        frame.colorspace = look.matrix
    if crop := look.crop:
        chain.append(f"crop=iw-{crop.left + crop.right}:ih-{crop.top + crop.bottom}:{crop.left}:{crop.top}:exact=1")
    if look.transparent:
        chain += _OVER_BLACK
    if not chain:
        return frame
    graph = _graph((frame.width, frame.height), frame.format.name, (frame.colorspace, frame.color_range), *chain)
    graph.vpush(frame)
    graph.vpush(None)
    return graph.vpull()


def tone_mapped(pixels: np.ndarray, primaries: int, transfer: int) -> np.ndarray:
    """Convert 16-bit RGB pixels with these primaries and this transfer function to BT.709's 8-bit RGB."""
    frame = av.VideoFrame.from_ndarray(pixels, format="rgb48le")
    frame.color_primaries = primaries
    frame.color_trc = transfer
    graph = _tone_mapper((frame.width, frame.height), primaries, transfer)
    graph.vpush(frame)
    return graph.vpull().to_ndarray()


@lru_cache(maxsize=12)
def _tone_mapper(size: tuple[int, int], primaries: int, transfer: int) -> Graph:
    """The filters that convert such frames to BT.709. They are kept, since FFmpeg takes two seconds over each."""
    return _graph(size, "rgb48le", (UNSPECIFIED, 0), *_TO_BT709)


def _graph(size: tuple[int, int], pixel_format: str, colours: tuple[int, int], *chain: str) -> Graph:
    """A `chain` of FFmpeg's filters, for frames of this size, pixel format, and matrix and range of `colours`."""
    graph = Graph()
    graph.threads = 1
    source = "video_size={}x{}:pix_fmt={}:time_base=1:colorspace={}:range={}".format(
        *size, pixel_format, *map(int, colours)
    )
    filters = (graph.add(*text.split("=", 1)) for text in (f"buffer={source}", *chain, "buffersink"))
    graph.link_nodes(*filters).configure()
    return graph
