"""How a network wants its frames."""

from dataclasses import dataclass, field, replace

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
    letterbox: bool = field(default=False, repr=False)
    """`resize` is the long side instead, and the mean colour fills the rest of `crop`."""

    def apply(self, frames: Tensor) -> Tensor:
        """uint8 RGB (n, H, W, 3) to float32 (n, 3, h, w)."""
        images = frames.permute(0, 3, 1, 2)
        height, width = self._resized(*images.shape[-2:])
        if (height, width) != images.shape[-2:]:
            # Only the CPU resizes bytes, which it does several times faster than floats.
            images = images if images.is_cpu else images.float()
            # Nor has any other Lanczos, for which transformers too takes bicubic there.
            mode = self.interpolation if images.is_cpu else self.interpolation.replace("lanczos", "bicubic")
            images = functional.interpolate(images, (height, width), mode=mode, antialias=True)
        top, left = max(0, round((height - self.crop[0]) / 2)), max(0, round((width - self.crop[1]) / 2))
        images = images[..., top : top + self.crop[0], left : left + self.crop[1]].clamp(0, 255)
        if self.bgr:
            images = images.flip(1)
        mean, std = (255 * torch.tensor([self.mean, self.std])).to(images.device, non_blocking=True)[..., None, None]
        if self.letterbox:
            return self._filled(images.float().sub_(mean).div_(std))
        return self._filled(images).float().sub_(mean).div_(std)

    def uncropped(self) -> "Pixels":
        """The same colours and size, with the whole frame squeezed into that size."""
        return replace(self, resize=self.crop, letterbox=False)

    def _filled(self, images: Tensor) -> Tensor:
        """Zeros around images that are smaller than the crop, as a few of timm's models want."""
        rows, columns = self.crop[0] - images.shape[-2], self.crop[1] - images.shape[-1]
        sides = columns // 2, columns - columns // 2, rows // 2, rows - rows // 2
        return functional.pad(images, sides) if any(sides) else images

    def _resized(self, height: int, width: int) -> tuple[int, int]:
        if isinstance(self.resize, tuple):
            return self.resize
        if self.letterbox:
            scale = self.resize / max(height, width)
            return max(1, round(height * scale)), max(1, round(width * scale))
        short = min(height, width)
        return height * self.resize // short, width * self.resize // short
