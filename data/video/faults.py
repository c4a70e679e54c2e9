"""Why a file cannot be used as a video, in plain words."""

import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

from reelcap.data.errors import InputError

MAX_SECONDS = 12 * 3600
MAX_FRAMES = 3_000_000
MAX_PIXELS = 8192 * 8192
MAX_ASPECT = 20

_MATROSKA = bytes.fromhex("1a45dfa3")
_SEGMENT = bytes.fromhex("18538067")
_CUT_OFF = "cut off: {}. Copy or download it again"
_LARGEST_FIRST_INDEX = 1 << 20


class _Box(NamedTuple):
    """A part of an MP4 file, and the bytes at which it begins and ends."""

    kind: bytes
    start: int
    end: int


class Unreadable(InputError):
    """The file's content is at fault, so trying again is no use. The message is the reason, without the path."""


def require_whole(path: Path) -> int:
    """Refuse a file shorter than its container says. FFmpeg would read it as a shorter video, without a word.

    Lengths in bytes are tested, not the duration in the header, which is often wrong in whole files.
    A fragmented MP4 is made to play though it is cut off. Of such a file this gives the usable bytes, and otherwise 0.
    """
    if not path.is_file():
        raise InputError("not a file" if path.exists() else "no such file")
    size = path.stat().st_size
    if size == 0:
        raise Unreadable("empty file (0 bytes)")
    with path.open("rb") as file:
        head = file.read(128)
        promised = 0
        if head[4:8] == b"ftyp":
            boxes = _boxes(file, size)
            ends = {box.kind: box.end for box in boxes}
            if b"moov" not in ends and b"meta" not in ends:
                raise Unreadable(_CUT_OFF.format("the index is missing"))
            promised = max(ends.get(kind, 0) for kind in (b"moov", b"moof", b"mdat"))
            if b"mdat" in ends and _is_unfinished(boxes[-1], size) and _is_fragmented(file, boxes, size):
                return min(size, ends[b"mdat"])  # FFmpeg refuses a file that ends within a fragment's index
        elif head.startswith(b"RIFF") and head[4:8] != b"\xff" * 4:
            promised = int.from_bytes(head[4:8], "little")
        elif head.startswith(_MATROSKA) and _SEGMENT in head[:-12]:
            promised = _segment_end(head)
    if promised > size:
        raise Unreadable(_CUT_OFF.format(f"it holds {size:,} of at least {promised:,} bytes"))
    return 0


def require_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Unreadable(f"{width}x{height} is above the limit of {MAX_PIXELS:,} pixels a frame. Scale it down")
    if max(width, height) > MAX_ASPECT * min(width, height):
        raise Unreadable(f"{width}x{height} is above the limit of {MAX_ASPECT} to 1 between the sides. Crop it")


def require_length(seconds: float, frames: int) -> None:
    if seconds > MAX_SECONDS or frames > MAX_FRAMES:
        limit = f"{MAX_SECONDS // 3600} hours or {MAX_FRAMES:,} frames"
        raise Unreadable(f"longer than the limit of {limit}. Split it into parts")


def _boxes(file: BinaryIO, size: int) -> list[_Box]:
    """An MP4's top-level boxes. The last may claim to end beyond the file."""
    boxes = []
    start = 0
    while start + 8 <= size:
        file.seek(start)
        length, kind, long_length = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        if length == 1:
            length = long_length
        end = start + length if length >= 8 else size
        boxes.append(_Box(kind, start, end))
        start = end
    return boxes


def _is_unfinished(last: _Box, size: int) -> bool:
    """Whether an MP4 ends within a box, in an index without its fragment, or in the zeros that a power cut leaves."""
    if last.end < size or last.kind in (b"moof", b"sidx", b"styp", bytes(4)):
        return True
    return last.kind == b"mdat" and last.end > size


def _is_fragmented(file: BinaryIO, boxes: list[_Box], size: int) -> bool:
    """Whether an MP4's first index is whole, and says that fragments follow."""
    for box in boxes:
        if box.kind == b"moov" and box.end <= size:
            file.seek(box.start)
            return b"mvex" in file.read(min(box.end - box.start, _LARGEST_FIRST_INDEX))
    return False


def _segment_end(head: bytes) -> int:
    """Where a Matroska file ends, or 0 if it was written as a stream of unknown length."""
    start = head.index(_SEGMENT) + len(_SEGMENT)
    digits = 9 - head[start].bit_length()
    unknown = (1 << 7 * digits) - 1
    length = int.from_bytes(head[start : start + digits]) & unknown
    return 0 if length == unknown else start + digits + length
