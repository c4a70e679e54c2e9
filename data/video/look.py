"""What a player does to a decoded frame before it shows it, done by FFmpeg's filters."""

from dataclasses import dataclass
from functools import lru_cache

import av
import numpy as np
from av.filter import Graph
from av.video.stream import VideoStream

from reelcap.data.video.container.crop import Crop, container_crop
from reelcap.data.video.faults import Unreadable

# The numbers of ITU-T H.273, for matrices, primaries and transfer functions.
BT709, UNSPECIFIED, YCGCO, BT2020, BT2020_CONSTANT, ICTCP, PQ, HLG = 1, 2, 8, 9, 10, 14, 16, 18
P3 = 11, 12
_FIRST_FIELDS = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}
"""By FFmpeg's number for a field order."""
_WITHOUT_FIELD_MARKS = {"mjpeg", "utvideo", "huffyuv", "ffvhuff", "rawvideo", "v210", "vp8", "vp9"}
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
"""FFmpeg's own decoders of these pass over WebM's transparency."""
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
    """From YUV to RGB, where the scaler would take another or none."""
    wide_colours: tuple[int, int] | None = None
    """The primaries and the transfer function, if the picture is in HDR or has BT.2020's colours."""
    first_field: str = ""
    """`tff` or `bff` for an interlaced video whose frames do not say so themselves, as most codecs' do."""


def decoder_name(film: VideoStream) -> str:
    has_alpha = any(name.lower() == "alpha_mode" and value == "1" for name, value in film.metadata.items())
    return _ALPHA_DECODERS.get(name := film.codec_context.name, name) if has_alpha else film.codec_context.name


def look_of(film: VideoStream) -> Look:
    codec, form = film.codec_context, film.codec_context.format
    is_hdr, is_hd = codec.color_trc in (PQ, HLG), codec.height >= 720 or codec.width >= 1280
    is_wide = is_hdr or codec.color_primaries == BT2020
    primaries, matrix = codec.color_primaries if codec.color_primaries in (BT709, *P3) else BT2020, None
    if codec.colorspace == ICTCP:
        raise Unreadable("its colours are in ICtCp, which FFmpeg's scaler cannot read. Convert it to HDR10")
    if form and not form.is_rgb and len(form.components) >= 3 and codec.name != "vp8":  # which has only BT.601
        untagged = BT2020 if is_wide else BT709 if is_hd else None
        matrix = {UNSPECIFIED: untagged, BT2020_CONSTANT: BT2020, YCGCO: YCGCO}.get(codec.colorspace)
    has_alpha = form and (any(part.is_alpha for part in form.components) or (form.has_palette and "png" in codec.name))
    return Look(
        crop=container_crop(film),
        transparent=bool(has_alpha) or decoder_name(film) != codec.name,
        matrix=matrix,
        wide_colours=(primaries, codec.color_trc if is_hdr else BT709) if is_wide else None,
        first_field=_FIRST_FIELDS.get(codec.field_order, "") if codec.name in _WITHOUT_FIELD_MARKS else "",
    )


def as_shown(frame: av.VideoFrame, look: Look) -> av.VideoFrame:
    """Deinterlaced, cropped and laid over black, in a matrix that the scaler knows.

    Each frame is deinterlaced by itself, so that it is the same whichever others are read.
    """
    chain = [f"yadif=parity={look.first_field or 'auto'}"] if frame.interlaced_frame or look.first_field else []
    if look.matrix:
        frame.colorspace = BT709 if look.matrix == YCGCO else look.matrix
        chain += _FROM_YCGCO if look.matrix == YCGCO else ()
    if crop := look.crop:
        chain.append(f"crop=iw-{crop.left + crop.right}:ih-{crop.top + crop.bottom}:{crop.left}:{crop.top}:exact=1")
    chain += _OVER_BLACK if look.transparent else ()
    if not chain:
        return frame
    graph = _graph((frame.width, frame.height), frame.format.name, (frame.colorspace, frame.color_range), *chain)
    graph.vpush(frame)
    graph.vpush(None)
    return graph.vpull()


def tone_mapped(pixels: np.ndarray, primaries: int, transfer: int) -> np.ndarray:
    """From RGB in 16 bits to BT.709's in 8."""
    frame = av.VideoFrame.from_ndarray(pixels, format="rgb48le")
    frame.color_primaries, frame.color_trc = primaries, transfer
    graph = _tone_mapper((frame.width, frame.height), primaries, transfer)
    graph.vpush(frame)
    return graph.vpull().to_ndarray()


@lru_cache(maxsize=12)
def _tone_mapper(size: tuple[int, int], primaries: int, transfer: int) -> Graph:
    """Kept for the next videos, since FFmpeg takes two seconds over the table for each of these."""
    return _graph(size, "rgb48le", (UNSPECIFIED, 0), *_TO_BT709)


def _graph(size: tuple[int, int], form: str, colours: tuple[int, int], *chain: str) -> Graph:
    graph = Graph()
    graph.threads = 1
    source = "video_size={}x{}:pix_fmt={}:time_base=1:colorspace={}:range={}".format(*size, form, *map(int, colours))
    filters = (graph.add(*one.split("=", 1)) for one in (f"buffer={source}", *chain, "buffersink"))
    graph.link_nodes(*filters).configure()
    return graph
