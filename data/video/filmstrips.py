"""A row of small frames for each video, for the report."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

FOLDER = "filmstrips"
FRAMES = 6
FRAME_BOX = (160, 90)
USUAL_BYTES = 12_000


def filmstrip_path(cache: Path, key: str) -> Path:
    return cache / FOLDER / key[:2] / f"{key}.jpg"


def thumbnail(frame: np.ndarray) -> np.ndarray:
    image = Image.fromarray(frame)
    image.thumbnail(FRAME_BOX, Image.Resampling.BILINEAR)
    return np.asarray(image)


def filmstrip_jpeg(thumbnails: Sequence[np.ndarray]) -> bytes:
    encoded = io.BytesIO()
    Image.fromarray(np.concatenate(thumbnails, axis=1)).save(encoded, "JPEG", quality=70)
    return encoded.getvalue()
