"""The tiny pictures in which flashes and gradual changes of shot are looked for. Levels are 0 to 255."""

import numpy as np
from PIL import Image

SIZE = (32, 24)  # so coarse that a little motion hardly changes it
BAR_LEVEL = 8
"""Black bars around the picture are no brighter than this."""
BLANK_CONTRAST = 4.0
"""A blank frame's levels have a smaller standard deviation than this."""
BLANK_MARGIN = 32
"""A blank frame's mean level is this close to black or white."""


def thumbnail(frame: np.ndarray) -> np.ndarray:
    """The float32 thumbnail of a frame that is uint8 (height, width, 3)."""
    return np.asarray(Image.fromarray(frame).resize(SIZE, Image.Resampling.BOX), np.float32)


def inside_bars(pixels: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of a thumbnail that are not its black bars, which stay black in a fade through white.

    If little else would be left, the bars are the picture's own background, and count as inside.
    """
    rows, columns = np.nonzero((pixels > BAR_LEVEL).any(axis=2))
    if len(rows):
        inside = np.s_[rows.min() + 1 : rows.max(), columns.min() + 1 : columns.max()]
        if 5 * pixels[inside].size >= pixels.size:
            return inside
    return np.s_[:, :]
