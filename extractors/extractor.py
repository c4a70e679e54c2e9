"""What every network offers, and how it is made fast."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from reelcap.extractors.pixels import Pixels


class Extractor(nn.Module):
    """A network that turns windows (B, frames, 3, h, w), or sound (B, samples), into features (B, width)."""

    preprocessing: Pixels | str
    """How its input is prepared. This becomes part of the features' identity."""
    width: int
    """The features' width. It is needed only if a captioner may read them untrained, before any are at hand."""

    def prepare(self, frames: Tensor) -> Tensor:
        """Preprocess uint8 (n, H, W, 3) frames of any size to (n, 3, h, w), each by itself."""
        assert isinstance(self.preprocessing, Pixels), "a sound network takes samples as they are"
        return self.preprocessing.apply(frames)

    def fold_batch_norms(self) -> None:
        """Merge each batch norm into the convolution declared just before it."""
        for parent in list(self.modules()):
            for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
                if isinstance(conv, nn.Conv2d | nn.Conv3d) and isinstance(norm, nn.BatchNorm2d | nn.BatchNorm3d):
                    setattr(parent, name, _folded(conv, norm))

    def place(self, device: torch.device, dtype: torch.dtype) -> None:
        """Move to `device` with channels last, and cast once the weights that autocast would cast on every call."""
        layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
        for layer in self.to(device).modules():
            if isinstance(layer, nn.Conv2d | nn.Conv3d | nn.Linear):
                for weights in layer.parameters(recurse=False):
                    weights.data = weights.to(dtype, memory_format=layouts.get(weights.ndim, torch.preserve_format))


def channels_then_time(windows: Tensor) -> Tensor:
    """(B, T, 3, h, w) to the (B, 3, T, h, w) that 3-d convolutions take, stored channels last."""
    return windows.transpose(1, 2).contiguous(memory_format=torch.channels_last_3d)


def _folded(conv: nn.Conv2d | nn.Conv3d, norm: nn.BatchNorm2d | nn.BatchNorm3d) -> nn.Module:
    """Move `norm` into `conv`, and return what is left of it: timm keeps the activation inside the norm."""
    if norm.running_mean is None or norm.running_var is None or conv.out_channels != norm.num_features:
        return norm
    conv.weight, conv.bias = fuse_conv_bn_weights(
        conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
    )
    return nn.Sequential(*norm.children())
