"""How a network wants its frames."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

Colours = tuple[float, float, float]


@dataclass(frozen=True, kw_only=True)
class Pixels:
    resize: int | tuple[int, int]
    """The short side, or a height and width that ignore the frame's shape."""
    crop: tuple[int, int]
    mean: Colours
    """Of values from 0 to 1, in the network's own channel order; so is `std`."""
    std: Colours
    interpolation: str = "bilinear"
    bgr: bool = False

    def apply(self, frames: Tensor) -> Tensor:
        """uint8 RGB (n, H, W, 3) to float32 (n, 3, h, w)."""
        images = frames.permute(0, 3, 1, 2)
        height, width = self._resized(*images.shape[-2:])
        if (height, width) != images.shape[-2:]:
            # Only the CPU resizes bytes, which it does several times faster than floats.
            images = images if images.is_cpu else images.float()
            images = functional.interpolate(images, (height, width), mode=self.interpolation, antialias=True)
        top, left = round((height - self.crop[0]) / 2), round((width - self.crop[1]) / 2)
        images = images[..., top : top + self.crop[0], left : left + self.crop[1]].clamp(0, 255)
        if self.bgr:
            images = images.flip(1)
        mean, std = (255 * torch.tensor([self.mean, self.std])).to(images.device, non_blocking=True)[..., None, None]
        return images.float().sub_(mean).div_(std)

    def _resized(self, height: int, width: int) -> tuple[int, int]:
        if isinstance(self.resize, tuple):
            return self.resize
        short = min(height, width)
        return height * self.resize // short, width * self.resize // short
