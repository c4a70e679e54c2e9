"""What every network offers, and how it is made fast."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from extractors.pixels import Pixels


class Extractor(nn.Module):
    """Windows (B, frames, 3, h, w), or sound (B, samples), to features (B, width)."""

    preprocessing: Pixels | str
    """Becomes part of the features' identity."""

    def prepare(self, frames: Tensor) -> Tensor:
        """uint8 (n, H, W, 3) frames of any size to (n, 3, h, w), each by itself."""
        assert isinstance(self.preprocessing, Pixels), "a sound network takes samples as they are"
        return self.preprocessing.apply(frames)

    def fold_batch_norms(self) -> None:
        """Merge each batch norm into the convolution declared just before it."""
        for parent in list(self.modules()):
            for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
                if _can_fold(conv, norm):
                    statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
                    conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
                    setattr(parent, name, nn.Sequential(*norm.children()))  # timm keeps its activation in the norm

    def place(self, device: torch.device, dtype: torch.dtype) -> None:
        """Channels last on `device`, with the weights that autocast would cast on every call cast once."""
        layouts = {nn.Conv2d: torch.channels_last, nn.Conv3d: torch.channels_last_3d, nn.Linear: torch.preserve_format}
        for layer in self.to(device).modules():
            for kind, layout in layouts.items():
                if isinstance(layer, kind):
                    for weights in layer.parameters(recurse=False):
                        keep = weights.ndim <= 2
                        weights.data = weights.data.to(dtype, memory_format=torch.preserve_format if keep else layout)


def channels_then_time(windows: Tensor) -> Tensor:
    """(B, T, 3, h, w) to the (B, 3, T, h, w) that 3-d convolutions take, stored channels last."""
    return windows.transpose(1, 2).contiguous(memory_format=torch.channels_last_3d)


def _can_fold(conv: nn.Module, norm: nn.Module) -> bool:
    return (
        isinstance(conv, nn.Conv2d | nn.Conv3d)
        and isinstance(norm, nn.BatchNorm2d | nn.BatchNorm3d)
        and norm.running_mean is not None
        and conv.out_channels == norm.num_features
    )
