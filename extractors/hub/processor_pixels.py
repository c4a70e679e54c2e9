"""The preprocessing of frames that the file of a transformers processor describes."""

from pathlib import Path
from typing import Any

from reelcap.extractors.hub.files import read_json
from reelcap.extractors.pixels import Pixels
from reelcap.extractors.spec import ExtractorError

_PIL_BILINEAR = 2


def read_pixels(file: Path, defaults: dict[str, Any] | None = None) -> Pixels:
    """The preprocessing in a processor's file, with `defaults` for fields that it lacks."""
    try:
        return _pixels((defaults or {}) | read_json(file))
    except KeyError as error:
        raise ExtractorError(f"{file}: {error} is missing.") from None


def _pixels(processor: dict[str, Any]) -> Pixels:
    """The preprocessing that a preprocessor_config.json describes. Older files have bare numbers for sizes."""
    size = processor["size"]
    if isinstance(size, int):
        resize: int | tuple[int, int] = size
    elif size.get("shortest_edge"):
        resize = size["shortest_edge"]
    else:
        resize = (size["height"], size["width"])
    crop = processor["crop_size"] if processor.get("do_center_crop") else size
    return Pixels(
        resize=resize,
        crop=(crop, crop) if isinstance(crop, int) else (crop["height"], crop["width"]),
        mean=tuple(processor["image_mean"]),
        std=tuple(processor["image_std"]),
        interpolation="bilinear" if processor.get("resample") == _PIL_BILINEAR else "bicubic",
    )
