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
    """The mean of values from 0 to 1, in the network's own channel order. `std` is given in the same way."""
    std: Colours
    interpolation: str = "bilinear"
    bgr: bool = False
    letterbox: bool = field(default=False, repr=False)
    """`resize` is the long side instead, and the mean colour fills the rest of `crop`."""

    def apply(self, frames: Tensor) -> Tensor:
        """Resize, crop and normalise uint8 RGB frames (n, H, W, 3), to float32 (n, 3, h, w)."""
        images = frames.permute(0, 3, 1, 2)
        height, width = self._resized(*images.shape[-2:])
        if (height, width) != images.shape[-2:]:
            # Only the CPU resizes bytes, which it does several times faster than floats.
            images = images if images.is_cpu else images.float()
            # Only the CPU has Lanczos. Elsewhere, transformers too takes bicubic for it.
            mode = self.interpolation if images.is_cpu else self.interpolation.replace("lanczos", "bicubic")
            images = functional.interpolate(images, (height, width), mode=mode, antialias=True)
        top = max(0, round((height - self.crop[0]) / 2))
        left = max(0, round((width - self.crop[1]) / 2))
        images = images[..., top : top + self.crop[0], left : left + self.crop[1]].clamp(0, 255)
        if self.bgr:
            images = images.flip(1)
        mean, std = (255 * torch.tensor([self.mean, self.std])).to(images.device, non_blocking=True)[..., None, None]
        if self.letterbox:
            return self._filled(images.float().sub_(mean).div_(std))
        return self._filled(images).float().sub_(mean).div_(std)

    def uncropped(self) -> "Pixels":
        """This preprocessing with the whole frame squeezed into the size of its crop."""
        return replace(self, resize=self.crop, letterbox=False)

    def _filled(self, images: Tensor) -> Tensor:
        """The images padded with zeros if they are smaller than the crop, as a few of timm's models want."""
        rows = self.crop[0] - images.shape[-2]
        columns = self.crop[1] - images.shape[-1]
        sides = columns // 2, columns - columns // 2, rows // 2, rows - rows // 2
        return functional.pad(images, sides) if any(sides) else images

    def _resized(self, height: int, width: int) -> tuple[int, int]:
        """The height and width to which a frame of this size is resized before its crop."""
        if isinstance(self.resize, tuple):
            return self.resize
        if self.letterbox:
            scale = self.resize / max(height, width)
            return max(1, round(height * scale)), max(1, round(width * scale))
        short = min(height, width)
        return height * self.resize // short, width * self.resize // short
