"""pytorchvideo's I3D ResNet-50 trained on Kinetics-400: the mean of its last stage, 2048-d."""

import warnings

import torch
from torch import Tensor, nn

from reelcap.extractors.checkpoint import Checkpoint, load_strictly
from reelcap.extractors.extractor import Extractor, channels_then_time
from reelcap.extractors.pixels import Pixels
from reelcap.extractors.spec import Download

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # its import calls torch.jit.script
    from pytorchvideo.models.hub import i3d_r50

SOURCE = Download(url="https://dl.fbaipublicfiles.com/pytorchvideo/model_zoo/kinetics/I3D_8x8_R50.pyth")
PIXELS = Pixels(resize=256, crop=(256, 256), mean=(0.45,) * 3, std=(0.225,) * 3)
HEAD = 6


class ResNetI3D(Extractor):
    preprocessing = PIXELS

    def __init__(self) -> None:
        super().__init__()
        self.blocks = i3d_r50(pretrained=False).blocks[:HEAD]
        for layer in self.modules():
            if isinstance(layer, nn.ReLU):
                layer.inplace = True  # nothing else reads a ReLU's input here, and the copies cost a tenth of the time

    def forward(self, windows: Tensor) -> Tensor:
        maps = channels_then_time(windows)
        for block in self.blocks:
            maps = block(maps)
        return maps.mean((2, 3, 4), dtype=torch.float32)


def source(name: str) -> Download:
    return SOURCE


def architecture(name: str) -> nn.Module:
    return i3d_r50(pretrained=False)


def build(name: str, checkpoint: Checkpoint) -> Extractor:
    with torch.device("meta"):
        network = ResNetI3D()
    tensors = {key: value for key, value in checkpoint.tensors.items() if not key.startswith(f"blocks.{HEAD}.")}
    load_strictly(network, tensors, checkpoint.path, name)
    return network
