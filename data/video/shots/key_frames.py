"""The few frames that stand for a clip: unlike each other, and neither blank nor blurred while better ones exist."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

FEWEST_LOOKED_AT = 24
BLANK_CONTRAST = 12
"""A frame whose grey levels deviate less than this is blank, unless the clip's best frame is little better."""
OVERLAY_CHANGE = 8
"""What changes less in the whole clip, such as a logo or black bars, does not keep a frame from being blank."""
BLURRED = 0.2
"""A frame whose edges over its contrast are below this is blurred, unless the clip's best frame is little better.
Under 1% of MSR-VTT's frames are below it."""
SAME_PICTURE = 6
"""Frames whose colours, on a grid of 8 by 8, differ by less than this on average show the same."""


def frames_to_look_at(most: int) -> int:
    """How many of a clip's frames to decode, so that `most` key frames can be chosen among them."""
    return max(FEWEST_LOOKED_AT, 2 * most)


def key_frames(frames: Sequence[np.ndarray], most: int) -> list[int]:
    """The places of up to `most` of the frames, in order. Each new one is that which best covers the rest."""
    images = [Image.fromarray(frame) for frame in frames]
    usable = _usable(images)
    colours = np.stack([_shrunk(images[place], 8).ravel() for place in usable])
    distances = np.stack([np.abs(colours - picture).mean(axis=1) for picture in colours])
    chosen: list[int] = []
    nearest = np.full(len(usable), np.inf)  # each frame's distance to the closest that is chosen
    while len(chosen) < most:
        uncovered = np.flatnonzero(nearest > SAME_PICTURE)
        if not uncovered.size:
            break
        distance_left = np.minimum(distances[uncovered], nearest).sum(axis=1)
        best = uncovered[distance_left.argmin()]
        chosen.append(int(usable[best]))
        nearest = np.minimum(nearest, distances[best])
    return sorted(chosen)


def _usable(images: Sequence[Image.Image]) -> np.ndarray:
    """The places of the frames that are not blank, nor blurred, nor half as sharp as is usual in this clip."""
    grey = np.stack([_shrunk(image.convert("L"), 128) for image in images])
    is_overlay = np.ptp(grey, axis=0) < OVERLAY_CHANGE
    picture = np.where(is_overlay, np.median(grey, axis=(1, 2), keepdims=True), grey)
    contrast = picture.std(axis=(1, 2))
    laplacian = np.diff(grey, 2, axis=1)[:, :, 1:-1] + np.diff(grey, 2, axis=2)[:, 1:-1]
    sharpness = laplacian.std(axis=(1, 2)) / np.maximum(grey.std(axis=(1, 2)), 1)
    filled = contrast >= min(BLANK_CONTRAST, contrast.max() / 2)
    least = max(np.median(sharpness[filled]) / 2, min(BLURRED, sharpness[filled].max() / 2))
    return np.flatnonzero(filled & (sharpness >= least))


def _shrunk(image: Image.Image, side: int) -> np.ndarray:
    return np.asarray(image.resize((side, side), Image.Resampling.BOX), np.float32)
